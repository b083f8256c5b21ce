// The one model of a quantized weight, which every scheme is put into.
#pragma once

#include <optional>

#include "storage/computed/grid.h"

namespace tensorctl {

/// value = ((code - zero) * (scale * multiplier / divisor) + bias) * last_factor + last_addend, in f32 and in that
/// order. Scales, zero points and biases have one value for each block of codes, and so the same shape.
struct ScaledMatrix {
  std::uint64_t rows = 0;
  Grid codes{};
  Grid scales{};
  std::optional<Grid> zeros{};
  std::optional<Grid> biases{};
  /// Blocks at the edges may be smaller.
  std::uint64_t block_rows = 1;
  std::uint64_t block_columns = 1;
  /// For a stack of matrices, such as experts: the rows of each. Blocks start anew with each. 0 means one matrix.
  std::uint64_t rows_in_each = 0;
  /// If set, an i32 for each column that names its block, in place of `block_columns`.
  StoragePtr block_of_column{};
  /// One f32 each, if set.
  StoragePtr multiplier{};
  StoragePtr divisor{};
  float last_factor = 1;
  /// Adding minus zero changes no value.
  float last_addend = -0.0F;
};

/// The values, row-major, as they are read. Reading throws Error: corrupt (a column names no block), lossy.
/// Throws Error: limit.
[[nodiscard]] StoragePtr dequantized(const ScaledMatrix& matrix, DType dtype);

}  // namespace tensorctl
