// The vector kernels: each is written once, compiled for several instruction sets, and chosen at run time.
// Counts are in elements, and no pointer needs any alignment.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "numeric/minifloat.h"

namespace tensorctl {

/// Rounds to nearest even. A NaN becomes a quiet NaN with its sign and the top of its payload.
struct FloatKernels {
  using Convert = void (*)(const std::byte* from, std::byte* to, std::size_t count);

  Convert f32_to_f16;
  Convert f32_to_bf16;
  Convert f16_to_f32;
  Convert bf16_to_f32;
  void (*f32_to_f8)(const std::byte* from, std::byte* to, std::size_t count, const Minifloat& format);
  /// f32 to f32: cuts each value toward zero to the precision of `format`, whatever its size. NaNs stay as they are.
  void (*truncate_f32)(const std::byte* from, std::byte* to, std::size_t count, const Minifloat& format);
};

/// How elements are taken apart: plane p holds byte p of each.
struct PlaneLayout {
  /// 1, 2, 4 or 8.
  std::size_t width = 1;
  /// For bf16 and f32, whose exponent straddles the top two bytes: the top plane gets the exponent, and the plane
  /// below it the sign and seven mantissa bits.
  bool isolates_exponent = false;
};

/// Exponents that are kept as `first` plus one half of a byte.
struct Nibbles {
  std::uint8_t first = 0;
  bool is_high = false;
};

/// No output may overlap an input.
struct PlaneKernels {
  void (*split)(const std::byte* elements, std::byte* const* planes, std::size_t count, PlaneLayout layout);
  void (*join)(const std::byte* const* planes, std::byte* elements, std::size_t count, PlaneLayout layout);
  /// As `join` for bf16 or f32, whose last plane holds nibbles.
  void (*join_nibbles)(const std::byte* const* planes, std::byte* elements, std::size_t count, std::size_t width,
                       Nibbles nibbles);
  /// Each pair gets the low four bits of `low - first` and of `high - first`.
  void (*pair_nibbles)(const std::byte* low, const std::byte* high, std::byte* pairs, std::size_t count,
                       std::uint8_t first);
  /// The largest of `value - less`, modulo 256.
  std::uint8_t (*largest_byte)(const std::byte* values, std::size_t count, std::uint8_t less);
};

/// Computed in f64. Meaningless unless the sums come out finite.
struct BlockComparison {
  /// Where |a - b| > atol + rtol * |b|.
  std::uint64_t beyond_tolerance = 0;
  double max_abs = 0;
  /// Of |a - b| / |b|, where b is not zero.
  double max_rel = 0;
  double squared_error = 0;
  double squares_a = 0;
  double squares_b = 0;
};

/// The same sums in about half the time, since the peaks are only bounded from above.
struct BlockSurvey {
  std::uint64_t unequal_bits = 0;
  double max_abs_bound = 0;
  double max_rel_bound = 0;
  double squared_error = 0;
  double squares_a = 0;
  double squares_b = 0;
};

/// Computed in f32. Meaningless unless the sums come out finite.
struct BlockRounding {
  std::uint64_t nonzero = 0;
  std::uint64_t nonzero_rounded = 0;
  float max_abs = 0;
  float squared_error = 0;
  float squares = 0;
};

struct CompareKernels {
  using Compare = BlockComparison (*)(const std::byte* a, const std::byte* b, std::size_t count, double atol,
                                      double rtol);

  Compare compare_f32;
  Compare compare_f64;
  /// `count` is below 2^31.
  BlockSurvey (*survey_f32)(const std::byte* a, const std::byte* b, std::size_t count);
  double (*sum_squares_f32)(const std::byte* values, std::size_t count);
  BlockRounding (*measure_rounding_f32)(const std::byte* exact, const std::byte* rounded, std::size_t count);
  /// Counts the elements of `width` bytes whose bits differ.
  std::uint64_t (*count_unequal)(const std::byte* a, const std::byte* b, std::size_t count, std::size_t width);
  /// The bitwise or of (word & mask) + addend over all 64-bit words. The last word is padded with zeros.
  std::uint64_t (*or_of_sums)(const std::byte* bytes, std::size_t byte_size, std::uint64_t mask, std::uint64_t addend);
  /// For each group of 64 words of 64 bits, a mask with the bits of those that differ.
  void (*mark_unequal_words)(const std::byte* a, const std::byte* b, std::size_t groups, std::uint64_t* masks);
};

/// Computed in f64. Meaningless unless the sum comes out finite.
struct BlockExtent {
  double min = 0;
  double max = 0;
  double sum = 0;
  std::uint64_t zeros = 0;
};

/// A value x belongs in the bin floor(x * scale) - first.
struct Binning {
  double scale = 1;
  double first = 0;
};

/// For one type of element. `count` is not zero.
struct StatisticsKernels {
  BlockExtent (*extent)(const std::byte* values, std::size_t count);
  /// Writes the bin of each value, and returns the sum of (x - mean)^2. The values must be finite.
  double (*spread)(const std::byte* values, std::size_t count, double mean, Binning binning, std::int32_t* bins);
};

/// One way of keeping a float in 16 bits.
struct SixteenBitKernels {
  FloatKernels::Convert narrow;
  FloatKernels::Convert widen;
  /// sums = narrow(widen(sums) + widen(addends))
  void (*add)(const std::byte* addends, std::byte* sums, std::size_t count);
};

/// Element (row, column) of the target is element (column, row) of the source. Strides are in bytes.
struct TransposeJob {
  const std::byte* from;
  std::ptrdiff_t from_stride;
  std::byte* to;
  std::ptrdiff_t to_stride;
  std::ptrdiff_t rows;
  std::ptrdiff_t columns;
};

struct Kernels {
  std::string_view target;
  FloatKernels floats;
  PlaneKernels planes;
  CompareKernels compare;
  StatisticsKernels statistics_f32;
  StatisticsKernels statistics_f64;
  /// For f16, for bf16, and for the top two bytes of an f32, high byte first.
  std::array<SixteenBitKernels, 3> sixteen_bits;
  /// Returns false, having done nothing, where a side is shorter than a vector or it has no code for the width.
  bool (*transpose)(const TransposeJob& job, std::size_t width);
};

/// Every set that this CPU can run, the fastest first.
[[nodiscard]] std::vector<const Kernels*> supported_kernels();
[[nodiscard]] const Kernels& kernels();

}  // namespace tensorctl
