// bitsandbytes: nf4 and fp4 in blocks of the flattened weight, and LLM.int8 with a scale for each row.
#include <algorithm>

#include "core/checked.h"
#include "core/storages.h"
#include "ops/quantized/schemes.h"
#include "tensorctl/content.h"

namespace tensorctl::quantized {
namespace {

constexpr std::string_view state_ending = "weight.quant_state.bitsandbytes__";

StoragePtr floats_of(const Tensor& part, std::uint64_t count) {
  expect_dtype(part, {DType::f32, DType::f16, DType::bf16});
  expect_shape(part, {static_cast<std::int64_t>(count)});
  return content_of(cast(part, DType::f32));
}

/// A flat run of codes in blocks, of which the last may be short.
struct FlatCodes {
  std::uint64_t count;
  std::uint64_t block;
  unsigned bits;
  StoragePtr codes;
  StoragePtr table;
  /// f32, one for each block.
  StoragePtr scales;
  float offset = -0.0F;
};

/// Blocks run across the weight's rows, so it is decoded as other rows of whole blocks, and the padding is cut off.
StoragePtr decoded(const FlatCodes& flat, DType dtype) {
  const std::uint64_t blocks_in_row = std::max<std::uint64_t>(4096 / flat.block, 1);
  const std::uint64_t columns = blocks_in_row * flat.block;
  const std::uint64_t rows = divide_rounding_up(flat.count, columns);
  const auto padded = [&](const StoragePtr& bytes, std::uint64_t row_bytes) {
    if (bytes->size() == rows * row_bytes) return bytes;
    return join_storages({{0, bytes, {}}}, rows * row_bytes);
  };
  const std::uint64_t code_bytes = columns * flat.bits / 8;
  const std::uint64_t scale_bytes = blocks_in_row * sizeof(float);
  const ScaledMatrix matrix{.rows = rows,
                            .codes = {.bytes = padded(flat.codes, code_bytes),
                                      .columns = columns,
                                      .row_bytes = code_bytes,
                                      .packing = flat.bits == 4 ? GridPacking::high_nibbles_first : GridPacking::fields,
                                      .bits = flat.bits,
                                      .table = flat.table},
                            .scales = {padded(flat.scales, scale_bytes), blocks_in_row, scale_bytes},
                            .block_columns = flat.block,
                            .last_addend = flat.offset};
  return slice_storage(dequantized(matrix, dtype), 0, flat.count * info(dtype).block_bytes);
}

StoragePtr block_maxima(LayerParts& parts, SettingsView state, std::uint64_t count) {
  const Tensor& maxima = parts.need("weight.absmax");
  if (!state.is_set("nested_blocksize")) return floats_of(maxima, count);
  expect_dtype(maxima, {DType::u8});
  expect_shape(maxima, {static_cast<std::int64_t>(count)});
  const std::uint64_t block = state.count("nested_blocksize");
  const std::optional<double> offset = state.find_number("nested_offset");
  if (!offset) fail(ErrorCode::corrupt, "its quant_state lacks the nested_offset");
  return decoded(
      {count, block, 8, content_of(maxima), floats_of(parts.need("weight.nested_quant_map"), 256),
       floats_of(parts.need("weight.nested_absmax"), divide_rounding_up(count, block)), static_cast<float>(*offset)},
      DType::f32);
}

Layer four_bit_layer(LayerParts parts, const Tensor& codes, const Tensor& state_part) {
  const Value described = json_in(state_part);
  const SettingsView state(&described);
  Shape shape;
  for (const std::uint64_t side : state.whole_numbers("shape")) shape.push_back(static_cast<std::int64_t>(side));
  const std::uint64_t count = element_count(shape);
  const std::uint64_t block = state.count("blocksize");
  // The bytes may be labelled with any dtype, so that sharded training takes them.
  if (shape.empty() || count == 0 || codes.byte_size() != divide_rounding_up(count, 2)) {
    fail(ErrorCode::corrupt, "it has {}, which does not fit the shape {} in its quant_state",
         count_text(codes.byte_size(), "byte"), shape_text(shape));
  }
  if (block % 2 != 0) fail(ErrorCode::corrupt, "its quant_state has the odd blocksize {}", block);
  const FlatCodes flat{count,
                       block,
                       4,
                       content_of(codes),
                       floats_of(parts.need("weight.quant_map"), 16),
                       block_maxima(parts, state, divide_rounding_up(count, block))};
  const std::string kind = state_part.name.substr(state_part.name.size() - 3);
  Layer layer = parts.finish(std::move(shape), kind + blocks_text({1, block}), {});
  layer.values = [flat](DType dtype) { return decoded(flat, dtype); };
  return layer;
}

Layer eight_bit_layer(LayerParts parts, const Tensor& codes) {
  expect_matrix(codes, false);
  if (const Tensor* format = parts.find("weight_format")) {
    expect_dtype(*format, {DType::u8});
    if (format->element_count() != 1) expect_shape(*format, {});
    require_known("weight_format", std::to_string(read_values<std::uint8_t>(*format).front()), {"0"});
  }
  constexpr Blocks by_row{.rows = 1};
  const Tensor& scales = parts.need("SCB");
  expect_dtype(scales, {DType::f32, DType::f16, DType::bf16});
  ScaledMatrix matrix = with_scales(codes.shape, element_grid(codes), scales, by_row);
  matrix.last_factor = static_cast<float>(1.0 / 127);
  return parts.finish(codes.shape, "int8" + blocks_text(by_row), std::move(matrix));
}

}  // namespace

bool is_bitsandbytes_state(const Tensor& tensor) { return tensor.name.find(state_ending) != std::string::npos; }

LayerFinder open_bitsandbytes(const Checkpoint& checkpoint, SettingsView /*settings*/) {
  return [&checkpoint](const Tensor& tensor) -> std::optional<Layer> {
    const std::optional<std::string> stem = stem_of(tensor, "weight");
    if (!stem) return std::nullopt;
    LayerParts parts(checkpoint, tensor, *stem);
    const Tensor* state = parts.find(text("{}nf4", state_ending));
    if (state == nullptr) state = parts.find(text("{}fp4", state_ending));
    if (state == nullptr && parts.find("weight.absmax") != nullptr) state = &parts.need(text("{}nf4", state_ending));
    if (state != nullptr) return four_bit_layer(std::move(parts), tensor, *state);
    if (tensor.dtype != DType::i8) return std::nullopt;
    return eight_bit_layer(std::move(parts), tensor);
  };
}

}  // namespace tensorctl::quantized
