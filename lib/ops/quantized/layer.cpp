// Checks parts against what a scheme expects, and names the part that is wrong.
#include "ops/quantized/layer.h"

#include <algorithm>

#include "core/checked.h"
#include "numeric/minifloat.h"
#include "numeric/numbers.h"
#include "storage/computed/held.h"
#include "tensorctl/content.h"

namespace tensorctl::quantized {
namespace {

std::uint64_t last_dimension(const Tensor& tensor) {
  return tensor.shape.empty() ? 1 : static_cast<std::uint64_t>(tensor.shape.back());
}

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

LayerParts::LayerParts(const Checkpoint& checkpoint, const Tensor& codes, std::string stem)
    : checkpoint_(checkpoint), stem_(std::move(stem)), parts_{&codes} {}

const Tensor* LayerParts::find(std::string_view ending) {
  const Tensor* part = checkpoint_.find(std::string(stem_).append(ending));
  if (part != nullptr && std::find(parts_.begin(), parts_.end(), part) == parts_.end()) parts_.push_back(part);
  return part;
}

const Tensor& LayerParts::need(std::string_view ending) {
  const Tensor* part = find(ending);
  if (part == nullptr)
    fail(ErrorCode::corrupt, "its codes need {}, which is missing", quote(std::string(stem_).append(ending)));
  return *part;
}

StoragePtr LayerParts::need_number(std::string_view ending) {
  const Tensor& part = need(ending);
  expect_dtype(part, {DType::f32, DType::f16, DType::bf16});
  if (part.element_count() != 1) expect_shape(part, {1});
  return content_of(cast(part, DType::f32));
}

Layer LayerParts::finish(Shape shape, std::string codes, ScaledMatrix matrix) {
  return {stem_ + "weight", std::move(shape), std::move(codes), parts_,
          [matrix = std::move(matrix)](DType dtype) { return dequantized(matrix, dtype); }};
}

std::optional<std::string> stem_of(const Tensor& tensor, std::string_view leaf) {
  if (!tensor.name.ends_with(leaf)) return std::nullopt;
  std::string stem = tensor.name.substr(0, tensor.name.size() - leaf.size());
  if (!stem.empty() && !stem.ends_with('.')) return std::nullopt;
  return stem;
}

bool is_fp8(DType dtype) { return info(dtype).is_addressable() && find_minifloat(dtype) != nullptr; }

void expect_dtype(const Tensor& part, std::initializer_list<DType> dtypes) {
  if (std::find(dtypes.begin(), dtypes.end(), part.dtype) != dtypes.end()) return;
  std::string names;
  for (const DType dtype : dtypes) names.append(names.empty() ? "" : " or ").append(to_string(dtype));
  fail(ErrorCode::corrupt, "{} has the dtype {}, but the scheme needs {}", quote(part.name), to_string(part.dtype),
       names);
}

void expect_shape(const Tensor& part, const Shape& shape) {
  if (part.shape == shape) return;
  fail(ErrorCode::corrupt, "{} has the shape {}, but the scheme needs {}", quote(part.name), shape_text(part.shape),
       shape_text(shape));
}

void expect_matrix(const Tensor& part, bool is_stack) {
  // Far above any real side, and low enough that the schemes' products of sides and bits cannot overflow.
  constexpr std::int64_t longest_side = std::int64_t{1} << 40;
  const auto is_usable = [](std::int64_t side) { return side > 0 && side <= longest_side; };
  if ((is_stack ? part.shape.size() >= 2 : part.shape.size() == 2) &&
      std::all_of(part.shape.begin(), part.shape.end(), is_usable)) {
    return;
  }
  fail(ErrorCode::corrupt, "{} has the shape {}, but the scheme needs a matrix", quote(part.name),
       shape_text(part.shape));
}

Grid element_grid(const Tensor& part) {
  const std::uint64_t columns = last_dimension(part);
  return {.bytes = content_of(part),
          .columns = columns,
          .row_bytes = checked_mul(columns, info(part.dtype).block_bytes),
          .dtype = part.dtype};
}

Grid scale_grid(const Tensor& part) {
  expect_dtype(part, {DType::f32, DType::f16, DType::bf16, DType::f8_e4m3, DType::f8_e8m0, DType::u8});
  Grid grid = element_grid(part);
  if (grid.dtype == DType::u8) grid.dtype = DType::f8_e8m0;
  return grid;
}

Grid field_grid(const Tensor& part, std::uint64_t columns, unsigned bits, int offset) {
  return {.bytes = content_of(part),
          .columns = columns,
          .row_bytes = checked_mul(last_dimension(part), info(part.dtype).block_bytes),
          .packing = GridPacking::fields,
          .bits = bits,
          .offset = offset};
}

Grid fp4_grid(const Tensor& part) {
  expect_dtype(part, {DType::u8});
  Grid grid = field_grid(part, checked_mul(last_dimension(part), 2), 4);
  grid.table = borrow_storage(std::as_bytes(std::span(find_value_table(DType::f4_e2m1), 16)));
  return grid;
}

Grid column_grid(const Tensor& part, GridPacking packing, unsigned bits, int offset) {
  expect_dtype(part, {DType::i32});
  Grid grid = field_grid(part, last_dimension(part), bits, offset);
  grid.packing = packing;
  return grid;
}

Tensor swapped(const Tensor& matrix) {
  const Shape shape{matrix.shape[1], matrix.shape[0]};
  const Tensor view{.dtype = matrix.dtype, .shape = shape, .storage = content_of(matrix), .strides = {1, shape[0]}};
  return make_tensor(matrix.name, matrix.dtype, shape, held_if_small(content_of(view)));
}

ScaledMatrix with_scales(const Shape& shape, Grid codes, const Tensor& scales, Blocks blocks) {
  const auto columns = static_cast<std::uint64_t>(shape.back());
  const auto rows = static_cast<std::uint64_t>(shape[shape.size() - 2]);
  ScaledMatrix matrix{.rows = element_count(shape) / columns,
                      .codes = std::move(codes),
                      .scales = scale_grid(scales),
                      .block_rows = blocks.rows != 0 ? blocks.rows : rows,
                      .block_columns = blocks.columns != 0 ? blocks.columns : columns,
                      .rows_in_each = rows};
  matrix.scales.columns = divide_rounding_up(columns, matrix.block_columns);
  matrix.scales.row_bytes = matrix.scales.columns * info(scales.dtype).block_bytes;
  if (blocks.rows == 0 && blocks.columns == 0 && scales.element_count() == 1) {
    matrix.block_rows = matrix.rows_in_each = matrix.rows;
    return matrix;
  }

  Shape needed = shape;
  needed.back() = static_cast<std::int64_t>(matrix.scales.columns);
  needed[needed.size() - 2] = static_cast<std::int64_t>(divide_rounding_up(rows, matrix.block_rows));
  // Writers differ on whether they keep the dimension of a whole side.
  const bool fits = blocks.columns == 0 ? without_ones(scales.shape) == without_ones(needed) : scales.shape == needed;
  if (!fits) {
    fail(ErrorCode::corrupt, "{} has the shape {}, but a weight of {} that is scaled{} needs {}", quote(scales.name),
         shape_text(scales.shape), shape_text(shape), blocks_text(blocks), shape_text(needed));
  }
  return matrix;
}

std::string blocks_text(Blocks blocks) {
  if (blocks.columns == 0) return blocks.rows == 0 ? " by tensor" : " by channel";
  if (blocks.rows == 1) return text(" in groups of {}", blocks.columns);
  return text(" in blocks of {}x{}", blocks.rows, blocks.columns);
}

}  // namespace tensorctl::quantized
