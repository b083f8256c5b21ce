// NVIDIA's Model Optimizer: fp8 with one scale, or NVFP4, whose scales are fp8 with a scale of their own.
#include "core/fail.h"
#include "ops/quantized/schemes.h"

namespace tensorctl::quantized {

LayerFinder open_modelopt(const Checkpoint& checkpoint, SettingsView settings) {
  const std::string algorithm = settings.word({"quant_algo"}, settings.under("quantization").word({"quant_algo"}));
  require_known("quant_algo", algorithm, {"fp8", "nvfp4"});
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (!tensor.name.ends_with("pre_quant_scale")) continue;
    in_tensor(tensor.name,
              [] { fail(ErrorCode::unsupported, "cannot dequantize a layer that also scales its inputs"); });
  }
  if (algorithm == "fp8") return open_fp8(checkpoint, SettingsView(nullptr));

  return [&checkpoint](const Tensor& tensor) -> std::optional<Layer> {
    const std::optional<std::string> stem = stem_of(tensor, "weight");
    if (!stem || tensor.dtype != DType::u8) return std::nullopt;
    LayerParts parts(checkpoint, tensor, *stem);
    expect_matrix(tensor, true);
    Shape shape = tensor.shape;
    shape.back() *= 2;
    constexpr Blocks blocks{1, 16};
    const Tensor& scales = parts.need("weight_scale");
    expect_dtype(scales, {DType::f8_e4m3});
    ScaledMatrix matrix = with_scales(shape, fp4_grid(tensor), scales, blocks);
    matrix.multiplier = parts.need_number("weight_scale_2");
    return parts.finish(std::move(shape), "nvfp4" + blocks_text(blocks), std::move(matrix));
  };
}

}  // namespace tensorctl::quantized
