// A matrix of numbers as quantizers store them. Codes, scales and zero points are all such grids.
#pragma once

#include <span>

#include "core/buffer.h"
#include "tensorctl/storage.h"

namespace tensorctl {

enum class GridPacking : std::uint8_t {
  /// Elements of `dtype`: i8, u8, or a float that an f32 holds exactly.
  elements,
  /// Each row is a little-endian bit stream of unsigned fields.
  fields,
  /// Fields of 4 bits, with the high half of each byte first.
  high_nibbles_first,
  /// Each column of 32-bit words is such a bit stream.
  fields_down_columns,
  /// The same with 4 bits, where a word holds the even rows of its eight and then the odd ones.
  interleaved_down_columns,
};

struct Grid {
  /// Row-major, and large enough for all that the other members say.
  StoragePtr bytes{};
  std::uint64_t columns = 1;
  /// Of a row as it is stored, with any padding.
  std::uint64_t row_bytes = 0;
  GridPacking packing = GridPacking::elements;
  DType dtype = DType::f32;
  /// Of a field: 1 to 8.
  unsigned bits = 8;
  /// Subtracted from each field.
  int offset = 0;
  /// If set, the f32 value of each possible field. It is for 4 or 8 bits, and not for fields down columns.
  StoragePtr table{};
};

/// Some rows of a grid, fetched in one read.
class GridRows {
 public:
  GridRows(const Grid& grid, std::uint64_t first_row, std::uint64_t end_row);

  /// The values of one of those rows. They stay valid, and may be changed, until another row is asked for.
  [[nodiscard]] std::span<float> decode(std::uint64_t row);

 private:
  [[nodiscard]] bool runs_down_columns() const;
  void decode_elements(const std::byte* from);
  void decode_fields(const std::byte* from);
  void decode_down_columns(std::uint64_t row);

  const Grid& grid_;
  Scratch stored_memory_;
  Scratch decoded_memory_;
  std::uint64_t first_stored_row_ = 0;
  Bytes stored_;
  std::span<float> values_;
  std::span<float> table_;
  /// A byte for each field of a row.
  std::byte* unpacked_ = nullptr;
};

}  // namespace tensorctl
