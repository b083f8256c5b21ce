// The vector kernels that decode quantized weights and add low-rank updates. They have a table of their own, which the
// embedded reader does not link. No multiplication is fused with an addition, so every CPU gives the same bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "numeric/minifloat.h"

namespace tensorctl {

/// value = (value - zero) * scale + bias, with one of each for every group. `zeros` and `biases` may be null.
struct GroupTerms {
  const float* scales = nullptr;
  const float* zeros = nullptr;
  const float* biases = nullptr;
};

/// The right factor of a product is cut into strips of this many columns: [strips, rank, strip_columns], with zeros
/// after the last column. A strip then stays in the L1 cache, whatever the length of a row.
inline constexpr std::size_t strip_columns = 32;

/// sums[rows, columns] += scale * (left[rows, rank] x right[rank, columns])
struct ProductJob {
  const float* left;
  const float* right_strips;
  float* sums;
  std::size_t rows;
  std::size_t columns;
  std::size_t rank;
  float scale;
};

/// Counts are in elements, and no pointer to bytes needs any alignment.
struct WeightKernels {
  std::string_view target;
  /// For f8_e4m3 and f8_e5m2.
  void (*f8_to_f32)(const std::byte* from, float* to, std::size_t count, const Minifloat& format);
  /// Gives a byte to each field of 1 to 8 bits in a little-endian bit stream. `to` has room for 7 more than `count`.
  void (*unpack_fields)(const std::byte* from, std::byte* to, std::size_t count, unsigned bits);
  /// As unpack_fields() with 4 bits, but the high half of each byte comes first.
  void (*unpack_high_nibbles_first)(const std::byte* from, std::byte* to, std::size_t count);
  /// (byte ^ flipped) - offset. With 128 for both, the bytes are signed.
  void (*bytes_to_f32)(const std::byte* from, float* to, std::size_t count, int flipped, int offset);
  /// `table` has `table_size` values, 16 or 256, and each byte is below that.
  void (*look_up)(const std::byte* from, float* to, std::size_t count, const float* table, std::size_t table_size);
  /// The field of `bits` bits at bit `shift` of each 32-bit word of `low`, less `offset`. A field that crosses the end
  /// of its word goes on in `high`.
  void (*word_fields_to_f32)(const std::byte* low, const std::byte* high, float* to, std::size_t count, unsigned shift,
                             unsigned bits, int offset);
  /// Groups are runs of `group_size` values, of which the last may be short.
  void (*scale_runs)(float* values, std::size_t count, std::size_t group_size, GroupTerms terms);
  /// Each value names its group.
  void (*scale_scattered)(float* values, std::size_t count, const std::int32_t* groups, GroupTerms terms);
  /// The terms of each product are added in the order of the rank.
  void (*add_product)(const ProductJob& job);
};

/// Every set that this CPU can run, the fastest first.
[[nodiscard]] std::vector<const WeightKernels*> supported_weight_kernels();
[[nodiscard]] const WeightKernels& weight_kernels();

}  // namespace tensorctl
