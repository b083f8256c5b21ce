// compressed-tensors, as llm-compressor writes it: groups of layers, each with its own format and strategy.
#include <unordered_map>

#include "core/checked.h"
#include "ops/folder/config_pattern.h"
#include "ops/quantized/schemes.h"
#include "tensorctl/content.h"

namespace tensorctl::quantized {
namespace {

struct ConfigGroup {
  std::string format;
  unsigned bits = 0;
  bool is_symmetric = true;
  Blocks blocks{};
};

Blocks blocks_of_strategy(SettingsView weights) {
  const std::int64_t group_size = weights.find_integer("group_size").value_or(0);
  const std::string strategy = weights.word({"strategy"}, group_size > 0   ? "group"
                                                          : group_size < 0 ? "channel"
                                                                           : "tensor");
  require_known("strategy", strategy, {"tensor", "channel", "group", "tensor_group", "block"});
  if (strategy == "tensor") return {};
  if (strategy == "channel") return {.rows = 1};
  return strategy == "block" ? blocks_under(weights, "block_structure") : Blocks{1, weights.count("group_size")};
}

/// Says which group a module belongs to.
class ConfigGroups {
 public:
  explicit ConfigGroups(SettingsView settings) {
    for (const MapEntry& entry : settings.under("config_groups").entries()) {
      const SettingsView group(&entry.value);
      if (!group.is_set("weights")) continue;
      add_group(group.word({"format"}, settings.word({"format"})), group.under("weights"));
      for (const std::string& target : group.texts("targets")) add_target(target, groups_.size() - 1);
    }
  }

  [[nodiscard]] const ConfigGroup& of(const std::string& module) const {
    if (const auto named = by_name_.find(module); named != by_name_.end()) return groups_[named->second];
    for (const auto& [pattern, group] : by_pattern_) {
      if (pattern.matches_whole(module)) return groups_[group];
    }
    // The files do not say which class a module has.
    if (by_class_.size() != 1) {
      fail(ErrorCode::unsupported, "{} of the config_groups {} it as a target", by_class_.empty() ? "none" : "several",
           by_class_.empty() ? "has" : "may have");
    }
    return groups_[by_class_.front()];
  }

 private:
  void add_group(std::string format, SettingsView weights) {
    require_known("format", format,
                  {"float-quantized", "int-quantized", "naive-quantized", "pack-quantized", "nvfp4-pack-quantized",
                   "mxfp4-pack-quantized"});
    const std::uint64_t bits = weights.count("num_bits");
    if (bits > 8) fail(ErrorCode::unsupported, "cannot dequantize a num_bits of {}, only up to 8", bits);
    if (format == "pack-quantized") require_known("packed type", weights.word({"type"}, "int"), {"int"});
    groups_.push_back(
        {std::move(format), static_cast<unsigned>(bits), weights.flag("symmetric", true), blocks_of_strategy(weights)});
  }

  void add_target(const std::string& target, std::size_t group) {
    if (target.starts_with("re:")) {
      by_pattern_.emplace_back(ConfigPattern(text("(?:{}).*", target.substr(3)), by_pattern_.size() + 1), group);
      return;
    }
    by_name_.emplace(target, group);
    const bool is_class =
        !target.empty() && target[0] >= 'A' && target[0] <= 'Z' && target.find('.') == std::string::npos;
    if (is_class && (by_class_.empty() || by_class_.back() != group)) by_class_.push_back(group);
  }

  std::vector<ConfigGroup> groups_;
  std::unordered_map<std::string, std::size_t> by_name_;
  std::vector<std::pair<ConfigPattern, std::size_t>> by_pattern_;
  std::vector<std::size_t> by_class_;
};

std::int64_t words_for(std::int64_t fields, unsigned bits) {
  return static_cast<std::int64_t>(divide_rounding_up(checked_mul(static_cast<std::uint64_t>(fields), bits), 32));
}

/// Packed fields are offset, and not in two's complement.
int offset_of(const ConfigGroup& group) { return 1 << (group.bits - 1); }

Shape read_packed_shape(LayerParts& parts, const Tensor& codes, unsigned bits) {
  const Tensor& stated = parts.need("weight_shape");
  expect_dtype(stated, {DType::i64, DType::i32});
  expect_shape(stated, {2});
  Shape shape;
  if (stated.dtype == DType::i64) {
    shape = read_values<std::int64_t>(stated);
  } else {
    for (const std::int32_t side : read_values<std::int32_t>(stated)) shape.push_back(side);
  }
  if (shape[0] < 1 || shape[1] < 1) fail(ErrorCode::corrupt, "{} says {}", quote(stated.name), shape_text(shape));
  expect_dtype(codes, {DType::i32});
  expect_shape(codes, {shape[0], words_for(shape[1], bits)});
  return shape;
}

Grid zero_points(const Tensor& zeros, const Tensor& scales, const ScaledMatrix& matrix, const ConfigGroup& group) {
  if (group.format == "pack-quantized" && zeros.dtype == DType::i32) {
    const auto rows = static_cast<std::int64_t>(divide_rounding_up(matrix.rows, matrix.block_rows));
    expect_shape(zeros, {words_for(rows, group.bits), static_cast<std::int64_t>(matrix.scales.columns)});
    return column_grid(zeros, GridPacking::fields_down_columns, group.bits, offset_of(group));
  }
  expect_dtype(zeros, {DType::i8, DType::f8_e4m3});
  if (zeros.element_count() != 1 || scales.element_count() != 1) expect_shape(zeros, scales.shape);
  Grid grid = element_grid(zeros);
  grid.columns = grid.row_bytes = matrix.scales.columns;
  return grid;
}

Layer compressed_layer(LayerParts parts, const Tensor& codes, const ConfigGroup& group) {
  const bool is_fp4 = group.format.find("fp4") != std::string::npos;
  const bool is_packed = group.format.ends_with("pack-quantized");
  if (is_packed != codes.name.ends_with("_packed"))
    fail(ErrorCode::corrupt, "the config has the format {} for it, which has no such tensor", quote(group.format));
  expect_matrix(codes, is_fp4 || !is_packed);
  Shape shape = codes.shape;
  Grid grid;
  std::string kind = text("int{}", group.bits);
  if (is_fp4) {
    shape.back() *= 2;
    grid = fp4_grid(codes);
    kind = group.format.substr(0, group.format.find('-'));
    parts.find("weight_shape");
  } else if (is_packed) {
    shape = read_packed_shape(parts, codes, group.bits);
    grid = field_grid(codes, static_cast<std::uint64_t>(shape[1]), group.bits, offset_of(group));
  } else {
    grid = element_grid(codes);
    if (is_fp8(codes.dtype)) kind = "fp8";
  }

  const Tensor& scales = parts.need("weight_scale");
  ScaledMatrix matrix = with_scales(shape, std::move(grid), scales, group.blocks);
  if (kind == "nvfp4") matrix.divisor = parts.need_number("weight_global_scale");
  if (group.is_symmetric) {
    // Older releases saved these too, as zeros.
    parts.find("weight_zero_point");
  } else {
    matrix.zeros = zero_points(parts.need("weight_zero_point"), scales, matrix, group);
  }
  if (const Tensor* groups = parts.find("weight_g_idx")) {
    expect_dtype(*groups, {DType::i32});
    expect_shape(*groups, {shape.back()});
    matrix.block_of_column = content_of(*groups);
  }
  return parts.finish(std::move(shape), kind + blocks_text(group.blocks), std::move(matrix));
}

}  // namespace

LayerFinder open_compressed_tensors(const Checkpoint& checkpoint, SettingsView settings) {
  if (settings.is_set("transform_config"))
    fail(ErrorCode::unsupported, "cannot dequantize weights with a transform_config, since they are rotated");
  require_known("sparsity_config format", settings.under("sparsity_config").word({"format"}, "dense"), {"dense"});
  return [&checkpoint, groups = ConfigGroups(settings)](const Tensor& tensor) -> std::optional<Layer> {
    std::optional<std::string> stem = stem_of(tensor, "weight_packed");
    if (!stem && (is_fp8(tensor.dtype) || tensor.dtype == DType::i8)) stem = stem_of(tensor, "weight");
    if (!stem) return std::nullopt;
    return compressed_layer({checkpoint, tensor, *stem}, tensor, groups.of(stem->substr(0, stem->size() - 1)));
  };
}

}  // namespace tensorctl::quantized
