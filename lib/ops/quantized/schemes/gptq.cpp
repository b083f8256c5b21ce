// GPTQ: integers of 2, 3, 4 or 8 bits, packed down the columns of the transposed weight.
#include <cstring>

#include "core/checked.h"
#include "ops/quantized/schemes.h"
#include "storage/unit_storage.h"
#include "tensorctl/content.h"

namespace tensorctl::quantized {
namespace {

/// The first format stores each zero point less 1.
class RaisedZeros final : public UnitStorage {
 public:
  RaisedZeros(const StoragePtr& stored, unsigned bits)
      : UnitStorage(stored, stored->size(), bits == 3 ? 3 : 4), bits_(bits) {}

 private:
  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    source().read(first_unit * unit_bytes(), into);
    if (bits_ == 3) return raise_fields(into);
    // The 1 was taken from whole words, so a zero point of 0 borrowed from the next field.
    const std::uint32_t ones = UINT32_MAX / ((1U << bits_) - 1);
    for (std::size_t offset = 0; offset < into.size(); offset += 4)
      store_unaligned(&into[offset], load_unaligned<std::uint32_t>(&into[offset]) + ones);
  }

  /// Three bytes are eight fields. Each wraps by itself, since its top bit is added without a carry.
  static void raise_fields(MutableBytes bytes) {
    constexpr std::uint32_t ones = 011111111;
    for (std::size_t offset = 0; offset < bytes.size(); offset += 3) {
      std::uint32_t fields = 0;
      std::memcpy(&fields, &bytes[offset], 3);
      fields = ((fields & 3 * ones) + ones) ^ (fields & 4 * ones);
      std::memcpy(&bytes[offset], &fields, 3);
    }
  }

  unsigned bits_;
};

Layer gptq_layer(LayerParts parts, const Tensor& codes, SettingsView settings, bool has_lowered_zeros) {
  const Tensor& scales = parts.need("scales");
  Tensor zeros = parts.need("qzeros");
  for (const Tensor* part : {&codes, &scales, &std::as_const(zeros)}) expect_matrix(*part, false);
  expect_dtype(codes, {DType::i32});
  expect_dtype(zeros, {DType::i32});
  expect_dtype(scales, {DType::f16, DType::bf16, DType::f32});

  // The config can change the bits for each layer, by rules of its own, but the shapes tell them.
  const std::int64_t outputs = codes.shape[1];
  const Tensor* groups = parts.find("g_idx");
  const std::int64_t bits = groups != nullptr && groups->element_count() != 0
                                ? 32 * codes.shape[0] / static_cast<std::int64_t>(groups->element_count())
                                : 32 * zeros.shape[1] / outputs;
  if ((bits != 2 && bits != 3 && bits != 4 && bits != 8) || 32 * codes.shape[0] % bits != 0 ||
      outputs * bits % 32 != 0) {
    fail(ErrorCode::corrupt, "the shapes of its codes, {}, and of its {}, {}, fit none of 2, 3, 4 and 8 bits",
         shape_text(codes.shape), groups != nullptr ? "g_idx" : "qzeros",
         shape_text((groups != nullptr ? *groups : zeros).shape));
  }
  const std::int64_t inputs = 32 * codes.shape[0] / bits;
  if (!settings.is_set("dynamic") && settings.find_integer("bits").value_or(bits) != bits) {
    fail(ErrorCode::corrupt, "its shape and that of its {} mean {} bits, but the config has {}",
         groups != nullptr ? "g_idx" : "qzeros", bits, settings.count("bits"));
  }
  if (groups == nullptr && settings.flag("desc_act", false)) groups = &parts.need("g_idx");

  const auto columns = static_cast<std::uint64_t>(inputs);
  std::uint64_t group_size = settings.find_integer("group_size") == -1 ? columns : settings.count("group_size");
  if (groups != nullptr && settings.is_set("dynamic") &&
      divide_rounding_up(columns, group_size) != static_cast<std::uint64_t>(scales.shape[0])) {
    group_size = divide_rounding_up(columns, static_cast<std::uint64_t>(scales.shape[0]));
  }
  const auto group_count = static_cast<std::int64_t>(divide_rounding_up(columns, group_size));
  expect_shape(scales, {group_count, outputs});
  expect_shape(zeros, {group_count, outputs * bits / 32});

  const auto width = static_cast<unsigned>(bits);
  if (has_lowered_zeros)
    zeros = make_tensor(zeros.name, DType::i32, zeros.shape, std::make_shared<RaisedZeros>(content_of(zeros), width));
  const Blocks blocks{1, group_count == 1 ? 0 : group_size};
  ScaledMatrix matrix =
      with_scales({outputs, inputs}, field_grid(swapped(codes), columns, width), swapped(scales), blocks);
  matrix.zeros = column_grid(swapped(zeros), GridPacking::fields_down_columns, width);
  if (groups != nullptr) {
    expect_dtype(*groups, {DType::i32});
    expect_shape(*groups, {inputs});
    matrix.block_of_column = content_of(*groups);
  }
  return parts.finish({outputs, inputs}, text("int{}{}", bits, blocks_text(blocks)), std::move(matrix));
}

}  // namespace

LayerFinder open_gptq(const Checkpoint& checkpoint, SettingsView settings) {
  const std::string format =
      settings.flag("is_marlin_format", false) ? "marlin" : settings.word({"checkpoint_format", "format"}, "gptq");
  require_known("checkpoint_format", format, {"gptq", "gptq_v2"});
  require_known("pack_dtype", settings.word({"pack_dtype"}, "int32"), {"int32"});
  require_known("number of bits", std::to_string(settings.count("bits")), {"2", "3", "4", "8"});
  return [&checkpoint, settings, is_first_format = format == "gptq"](const Tensor& tensor) -> std::optional<Layer> {
    const std::optional<std::string> stem = stem_of(tensor, "qweight");
    if (!stem) return std::nullopt;
    return gptq_layer({checkpoint, tensor, *stem}, tensor, settings, is_first_format);
  };
}

}  // namespace tensorctl::quantized
