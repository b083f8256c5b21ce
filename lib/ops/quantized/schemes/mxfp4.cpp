// MXFP4 as gpt-oss has it: stacked experts in blocks of 32, which transformers uses transposed.
#include "ops/quantized/schemes.h"
#include "storage/views.h"
#include "tensorctl/content.h"

namespace tensorctl::quantized {

LayerFinder open_mxfp4(const Checkpoint& checkpoint, SettingsView /*settings*/) {
  return [&checkpoint](const Tensor& tensor) -> std::optional<Layer> {
    constexpr std::string_view ending = "_blocks";
    constexpr std::int64_t block = 32;
    if (!tensor.name.ends_with(ending)) return std::nullopt;
    const std::string name = tensor.name.substr(0, tensor.name.size() - ending.size());
    LayerParts parts(checkpoint, tensor, name);
    expect_dtype(tensor, {DType::u8});
    expect_matrix(tensor, true);
    Shape stored = tensor.shape;
    stored.resize(4, 1);
    stored.back() = block / 2;
    expect_shape(tensor, stored);
    const std::int64_t experts = stored[0];
    const std::int64_t outputs = stored[1];
    const std::int64_t inputs = stored[2] * block;

    const Tensor codes = make_tensor(tensor.name, DType::u8, {experts, outputs, inputs / 2}, content_of(tensor));
    const Tensor& scales = parts.need("_scales");
    expect_dtype(scales, {DType::u8, DType::f8_e8m0});
    Layer layer = parts.finish({experts, inputs, outputs}, "mxfp4" + blocks_text({1, block}),
                               with_scales({experts, outputs, inputs}, fp4_grid(codes), scales, {1, block}));
    layer.name = name;
    layer.values = [as_stored = std::move(layer.values), shape = layer.shape](DType dtype) {
      return gathered(
          {.dtype = dtype, .shape = shape, .storage = as_stored(dtype), .strides = {shape[1] * shape[2], 1, shape[1]}});
    };
    return layer;
  };
}

}  // namespace tensorctl::quantized
