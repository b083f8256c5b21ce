// When two values count as the same, and how those that are not finite are counted.
#pragma once

#include <cstdint>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// Values match where |a - b| <= atol + rtol * |b|. NaN matches only NaN, an infinity only itself, and an integer
/// matches another integer only if they are equal.
struct Tolerance {
  double atol = 0;
  double rtol = 0;
};

/// Counts the places where a NaN or an infinity came or went.
struct NonFiniteChanges {
  /// In B, where A has something else.
  std::uint64_t new_nans = 0;
  std::uint64_t new_infinities = 0;
  /// Either of them in A, where B is finite.
  std::uint64_t now_finite = 0;

  [[nodiscard]] bool has_new() const { return new_nans != 0 || new_infinities != 0; }
  void add(const NonFiniteChanges& other) {
    new_nans += other.new_nans;
    new_infinities += other.new_infinities;
    now_finite += other.now_finite;
  }
};

}  // namespace tensorctl
