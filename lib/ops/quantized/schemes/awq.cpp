// AWQ's GEMM layout: the transposed weight, with eight outputs of 4 bits interleaved in each word.
#include "core/checked.h"
#include "ops/quantized/schemes.h"

namespace tensorctl::quantized {

LayerFinder open_awq(const Checkpoint& checkpoint, SettingsView settings) {
  // The other layouts have the same names.
  require_known("AWQ version", settings.word({"version", "format", "checkpoint_format"}, "gemm"), {"gemm"});
  if (settings.word({"backend"}) == "llm-awq") require_known("AWQ backend", "llm-awq", {"autoawq"});
  // AutoAWQ's own file has other keys.
  require_known("number of bits", std::to_string(settings.count(settings.is_set("w_bit") ? "w_bit" : "bits")), {"4"});
  const std::string_view size_key = settings.is_set("q_group_size") ? "q_group_size" : "group_size";
  const Blocks blocks{1, settings.find_integer(size_key) == -1 ? 0 : settings.count(size_key)};

  return [&checkpoint, blocks](const Tensor& tensor) -> std::optional<Layer> {
    const std::optional<std::string> stem = stem_of(tensor, "qweight");
    if (!stem) return std::nullopt;
    LayerParts parts(checkpoint, tensor, *stem);
    expect_matrix(tensor, false);
    const Shape shape{8 * tensor.shape[1], tensor.shape[0]};
    const auto inputs = static_cast<std::uint64_t>(shape[1]);
    const auto groups = static_cast<std::int64_t>(blocks.columns == 0 ? 1 : divide_rounding_up(inputs, blocks.columns));
    const Tensor& scales = parts.need("scales");
    const Tensor& zeros = parts.need("qzeros");
    expect_dtype(tensor, {DType::i32});
    expect_dtype(zeros, {DType::i32});
    expect_dtype(scales, {DType::f16, DType::bf16, DType::f32});
    expect_shape(scales, {groups, shape[0]});
    expect_shape(zeros, {groups, tensor.shape[1]});
    const auto fields_of = [](const Tensor& part) {
      return column_grid(swapped(part), GridPacking::interleaved_down_columns, 4);
    };
    ScaledMatrix matrix = with_scales(shape, fields_of(tensor), swapped(scales), blocks);
    matrix.zeros = fields_of(zeros);
    return parts.finish(shape, "int4" + blocks_text(blocks), std::move(matrix));
  };
}

}  // namespace tensorctl::quantized
