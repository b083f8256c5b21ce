// MLX's affine mode: unsigned integers along the rows, with a scale and a bias for each group.
#include "core/fail.h"
#include "ops/quantized/schemes.h"

namespace tensorctl::quantized {

LayerFinder open_mlx(const Checkpoint& checkpoint, SettingsView settings) {
  require_known("MLX mode", settings.word({"mode"}, "affine"), {"affine"});
  return [&checkpoint, settings](const Tensor& tensor) -> std::optional<Layer> {
    const std::optional<std::string> stem = stem_of(tensor, "weight");
    if (!stem || tensor.dtype != DType::u32) return std::nullopt;
    // A module's name leads to settings of its own, or to a bare "true".
    const SettingsView own(settings.find(stem->substr(0, stem->size() - 1)));
    const auto count = [&](std::string_view key) { return (own.is_set(key) ? own : settings).count(key); };
    require_known("MLX mode", own.word({"mode"}, "affine"), {"affine"});
    require_known("number of bits", std::to_string(count("bits")), {"2", "3", "4", "5", "6", "8"});
    const auto bits = static_cast<unsigned>(count("bits"));
    const Blocks blocks{1, count("group_size")};

    expect_matrix(tensor, true);
    Shape shape = tensor.shape;
    if (32 * shape.back() % bits != 0)
      fail(ErrorCode::corrupt, "its shape {} does not fit the config's {} bits", shape_text(shape), bits);
    shape.back() = 32 * shape.back() / bits;
    LayerParts parts(checkpoint, tensor, *stem);
    const Tensor& scales = parts.need("scales");
    const Tensor& biases = parts.need("biases");
    for (const Tensor* part : {&scales, &biases}) expect_dtype(*part, {DType::f16, DType::bf16, DType::f32});
    ScaledMatrix matrix =
        with_scales(shape, field_grid(tensor, static_cast<std::uint64_t>(shape.back()), bits), scales, blocks);
    expect_shape(biases, scales.shape);
    matrix.biases = element_grid(biases);
    return parts.finish(std::move(shape), text("int{}{}", bits, blocks_text(blocks)), std::move(matrix));
  };
}

}  // namespace tensorctl::quantized
