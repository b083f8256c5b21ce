// Picks the kernels for each packing.
#include "storage/computed/grid.h"

#include "core/checked.h"
#include "numeric/numbers.h"
#include "numeric/weight_kernels.h"
#include "storage/computed/row_storage.h"

namespace tensorctl {
namespace {

constexpr unsigned bits_in_word = 32;

}  // namespace

GridRows::GridRows(const Grid& grid, std::uint64_t first_row, std::uint64_t end_row) : grid_(grid) {
  if (runs_down_columns()) {
    first_row = first_row * grid.bits / bits_in_word;
    end_row = divide_rounding_up(end_row * grid.bits, bits_in_word);
  }
  first_stored_row_ = first_row;
  stored_ = stored_memory_.fetch(*grid.bytes, first_row * grid.row_bytes, (end_row - first_row) * grid.row_bytes);

  const std::size_t table_size = grid.table ? std::size_t{1} << grid.bits : 0;
  const std::size_t room_for_fields = grid.columns / sizeof(float) + 3;
  const std::span<float> memory = floats_in(decoded_memory_, grid.columns + table_size + room_for_fields);
  values_ = memory.first(grid.columns);
  table_ = memory.subspan(grid.columns, table_size);
  unpacked_ = std::as_writable_bytes(memory.last(room_for_fields)).data();
  if (grid.table) grid.table->read(0, std::as_writable_bytes(table_));
}

bool GridRows::runs_down_columns() const {
  return grid_.packing == GridPacking::fields_down_columns || grid_.packing == GridPacking::interleaved_down_columns;
}

std::span<float> GridRows::decode(std::uint64_t row) {
  if (runs_down_columns()) {
    decode_down_columns(row);
  } else {
    const std::byte* from = stored_.data() + (row - first_stored_row_) * grid_.row_bytes;
    grid_.packing == GridPacking::elements ? decode_elements(from) : decode_fields(from);
  }
  return values_;
}

void GridRows::decode_elements(const std::byte* from) {
  const WeightKernels& vector = weight_kernels();
  switch (grid_.dtype) {
    case DType::i8: return vector.bytes_to_f32(from, values_.data(), values_.size(), 128, 128);
    case DType::u8: return vector.bytes_to_f32(from, values_.data(), values_.size(), 0, 0);
    case DType::f8_e4m3:
    case DType::f8_e5m2: return vector.f8_to_f32(from, values_.data(), values_.size(), *find_minifloat(grid_.dtype));
    default: return decode_f32(grid_.dtype, from, std::as_writable_bytes(values_).data(), values_.size());
  }
}

void GridRows::decode_fields(const std::byte* from) {
  const WeightKernels& vector = weight_kernels();
  if (grid_.packing == GridPacking::high_nibbles_first) {
    vector.unpack_high_nibbles_first(from, unpacked_, values_.size());
  } else {
    vector.unpack_fields(from, unpacked_, values_.size(), grid_.bits);
  }
  if (table_.empty()) {
    vector.bytes_to_f32(unpacked_, values_.data(), values_.size(), 0, grid_.offset);
  } else {
    vector.look_up(unpacked_, values_.data(), values_.size(), table_.data(), table_.size());
  }
}

void GridRows::decode_down_columns(std::uint64_t row) {
  if (grid_.packing == GridPacking::interleaved_down_columns) row = row - row % 8 + row % 8 / 2 + row % 2 * 4;
  const std::uint64_t bit = row * grid_.bits;
  const std::byte* words = stored_.data() + (bit / bits_in_word - first_stored_row_) * grid_.row_bytes;
  weight_kernels().word_fields_to_f32(words, words + grid_.row_bytes, values_.data(), values_.size(),
                                      bit % bits_in_word, grid_.bits, grid_.offset);
}

}  // namespace tensorctl
