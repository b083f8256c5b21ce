// What the values of a tensor add up to.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// Exact counts in bins of equal width. The width is a power of two and the edges are multiples of it, which is what
/// lets one pass fill them without knowing the range. It is the narrowest with which `most_bins` cover the values.
struct Histogram {
  static constexpr std::size_t most_bins = 32;

  /// Bin i counts the values x with floor(x / 2^exponent) == first_bin + i.
  int exponent = 0;
  std::int64_t first_bin = 0;
  std::size_t bin_count = 0;
  std::array<std::uint64_t, most_bins> counts{};

  [[nodiscard]] double start() const;
  [[nodiscard]] double bin_width() const;
};

/// Computed in f64. A complex number counts as its two parts, and a quantized one as its integer.
struct Statistics {
  std::uint64_t finite = 0;
  std::uint64_t zeros = 0;
  std::uint64_t nans = 0;
  std::uint64_t infinities = 0;
  /// The rest cover the finite values, and mean nothing where there are none.
  double min = 0;
  double max = 0;
  double mean = 0;
  /// The sum of (x - mean)^2, divided by 2^deviations_exponent.
  double squared_deviations = 0;
  Histogram histogram{};
  /// 0, unless that sum is too large or too small for an f64.
  int deviations_exponent = 0;

  /// Of the population, as in NumPy.
  [[nodiscard]] double standard_deviation() const;
  /// Takes in other values, such as those of another tensor.
  void add(const Statistics& other);
};

/// In one pass and bounded memory. Empty for strings and for dtypes that we cannot decode. Throws what reading throws.
[[nodiscard]] std::optional<Statistics> statistics_of(const Tensor& tensor, unsigned threads = 0);

}  // namespace tensorctl
