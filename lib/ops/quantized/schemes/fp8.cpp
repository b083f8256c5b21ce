// fp8 and fbgemm_fp8: 8-bit floats with a scale for the tensor, for each row, or for each block.
#include "ops/quantized/schemes.h"

namespace tensorctl::quantized {

LayerFinder open_fp8(const Checkpoint& checkpoint, SettingsView settings) {
  std::optional<Blocks> stated;
  if (settings.is_set("weight_block_size")) stated = blocks_under(settings, "weight_block_size");
  return [&checkpoint, stated](const Tensor& tensor) -> std::optional<Layer> {
    if (!is_fp8(tensor.dtype)) return std::nullopt;
    expect_matrix(tensor, true);
    // Stacked experts have no ".weight" in their names.
    const std::optional<std::string> module = stem_of(tensor, "weight");
    LayerParts parts(checkpoint, tensor, module.value_or(tensor.name));
    const std::string own = module ? "weight" : "";
    // Despite its name, a scale_inv multiplies.
    const Tensor* scales = parts.find(own + "_scale_inv");
    if (scales == nullptr) scales = parts.find(own + "_scale");
    if (scales == nullptr && module) scales = parts.find("scale");
    if (scales == nullptr && module) scales = parts.find("qscale_weight");
    if (scales == nullptr) scales = &parts.need(own + (stated ? "_scale_inv" : "_scale"));

    const Shape& shape = tensor.shape;
    const std::uint64_t matrices = element_count(std::span(shape).first(shape.size() - 2));
    const Blocks blocks = stated.value_or(scales->element_count() <= matrices ? Blocks{} : Blocks{.rows = 1});
    Layer layer =
        parts.finish(shape, "fp8" + blocks_text(blocks), with_scales(shape, element_grid(tensor), *scales, blocks));
    layer.name = tensor.name;
    return layer;
  };
}

}  // namespace tensorctl::quantized
