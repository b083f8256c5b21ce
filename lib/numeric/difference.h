// Compares two runs of elements.
#pragma once

#include <cstdint>
#include <optional>

#include "tensorctl/storage.h"
#include "tensorctl/tensor.h"
#include "tensorctl/tolerance.h"

namespace tensorctl {

struct Peak {
  double value = 0;
  std::uint64_t index = 0;
};

/// Has the range for the square of any f64.
using SumOfSquares = long double;

struct Difference {
  std::uint64_t mismatched = 0;
  /// Infinite where an infinity met something else, and NaN where a NaN did.
  Peak max_abs{};
  /// These four cover the pairs in which both values are finite.
  Peak max_rel{};
  SumOfSquares squared_error = 0;
  SumOfSquares squares_a = 0;
  SumOfSquares squares_b = 0;
  /// The number of the other pairs.
  std::uint64_t non_finite_pairs = 0;
  NonFiniteChanges non_finite{};

  /// Takes in the elements that follow, the first of which has the index `first_index`.
  void append(const Difference& next, std::uint64_t first_index);
};

struct ElementRun {
  DType dtype;
  Bytes bytes;
};

/// True where both dtypes have values that we can decode and subtract.
[[nodiscard]] bool are_comparable(DType a, DType b);

/// Without a tolerance, or where they are not comparable, the dtypes must be equal and bits decide what is a
/// mismatch; a block that differs then counts with all of its elements. Not for strings.
[[nodiscard]] Difference compare_elements(ElementRun a, ElementRun b, std::size_t count,
                                          const std::optional<Tolerance>& tolerance);

}  // namespace tensorctl
