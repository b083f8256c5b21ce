// A matrix with adapters merged into it.
#pragma once

#include <variant>
#include <vector>

#include "tensorctl/storage.h"

namespace tensorctl {

/// The right factor of an update is held in memory as f32, so its size is bounded.
inline constexpr std::uint64_t largest_factor_bytes = std::uint64_t{1} << 30;

/// W += strength * scale * left x right. All values are row-major f32.
struct LowRankUpdate {
  /// [rows, rank]
  StoragePtr left{};
  /// [rank, columns]
  StoragePtr right{};
  std::uint64_t rank = 0;
  double scale = 1;
  double strength = 1;
  /// For DoRA: the L2 norm that each row has after the update. `strength` then says how far W moves to that result.
  StoragePtr magnitudes{};
  /// The magnitudes are those of the columns, which takes a pass over the whole matrix first.
  bool has_column_magnitudes = false;
};

/// Puts new rows in the place of some.
struct RowUpdate {
  /// Each is below the number of rows.
  std::vector<std::uint64_t> rows{};
  /// f32 [rows.size(), columns]
  StoragePtr values{};
};

using MatrixUpdate = std::variant<LowRankUpdate, RowUpdate>;

struct UpdatedMatrix {
  StoragePtr base{};
  /// Must pass is_cast_target().
  DType base_dtype = DType::f32;
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  /// Each works on the result of the one before.
  std::vector<MatrixUpdate> updates{};
};

/// The values as they are read: computed in f32, and rounded once. Throws Error: limit.
[[nodiscard]] StoragePtr updated(const UpdatedMatrix& matrix, DType dtype);

}  // namespace tensorctl
