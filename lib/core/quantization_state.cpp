// The naming conventions of GPTQ, AWQ, bitsandbytes and the other schemes.
#include "core/quantization_state.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

namespace tensorctl {
namespace {

/// Names that nothing else has. They count without their codes, which may lie in another shard.
constexpr auto state_beginnings =
    std::to_array<std::string_view>({"weight_scale", "weight_zero_point", "weight_global_scale", "input_global_scale",
                                     "scale_weight", "scale_input", "qscale_", "pre_quant_scale", "absmax",
                                     "nested_absmax", "quant_map", "nested_quant_map", "qmap", "qzeros", "SCB"});
/// Scales of activations and of the attention cache, which need no quantized weight. Each is one number.
constexpr auto activation_scales =
    std::to_array<std::string_view>({"input_scale", "input_zero_point", "output_scale", "activation_scale", "q_scale",
                                     "k_scale", "v_scale", "kv_scale"});
constexpr auto names_of_codes = std::to_array<std::string_view>(
    {"weight", "qweight", "q_weight", "weight_packed", "W_q", "codes", "trellis", "Qidxs", "qdata", "_data"});
constexpr auto endings_of_codes = std::to_array<std::string_view>({"blocks", "quantized", "packed", "codes", "int8"});

std::string_view leaf_of(const std::string& name) { return std::string_view(name).substr(name.find_last_of("./") + 1); }

bool is_listed(std::span<const std::string_view> list, std::string_view word) {
  return std::find(list.begin(), list.end(), word) != list.end();
}

/// The name before `word` and its separator, where the last step has that word: "a.w" for "a.w_scale" and "a.w.scale".
std::optional<std::string> stem_before(const std::string& name, std::string_view word) {
  const std::size_t at = name.find(word, name.size() - leaf_of(name).size());
  if (at == std::string::npos) return std::nullopt;
  return name.substr(0, at == 0 ? 0 : at - 1);
}

std::string stem_of_codes(const std::string& name) {
  for (const std::string_view ending : endings_of_codes) {
    if (name.size() > ending.size() && name.ends_with(ending)) return name.substr(0, name.size() - ending.size() - 1);
  }
  return name;
}

/// Indices, which are mostly 64 bits wide, and masks of bools are not codes.
bool is_integer_matrix(const Tensor& tensor) {
  const DTypeInfo& type = info(tensor.dtype);
  const bool is_integral = type.kind == DTypeKind::signed_integer || type.kind == DTypeKind::unsigned_integer;
  return is_integral && type.block_bytes <= 4 && tensor.shape.size() >= 2;
}

bool has_name_of_state(const Tensor& tensor) {
  const std::string_view leaf = leaf_of(tensor.name);
  return std::any_of(state_beginnings.begin(), state_beginnings.end(),
                     [&](std::string_view beginning) { return leaf.starts_with(beginning); }) ||
         (is_listed(activation_scales, leaf) && tensor.element_count() == 1);
}

}  // namespace

void QuantizationFinder::notice(const Tensor& tensor) {
  float_scales_.notice(tensor);
  const std::string& name = tensor.name;
  const std::string_view leaf = leaf_of(name);
  if (leaf == "absmax" || leaf == "quant_map") packed_weights_.insert(module_of(name));
  if (const std::size_t at = name.find(".quant_state."); at != std::string::npos)
    packed_weights_.insert(name.substr(0, at));
  if (info(tensor.dtype).kind == DTypeKind::quantized) modules_with_quantized_dtype_.insert(module_of(name));
  if (is_integer_matrix(tensor)) {
    integer_stems_.insert(stem_of_codes(name));
    if (is_listed(names_of_codes, leaf)) modules_with_codes_.insert(module_of(name));
  }
  if (auto stem = stem_before(name, "scale")) scale_stems_.insert(std::move(*stem));
  if (auto stem = stem_before(name, "zero_point")) zero_point_stems_.insert(std::move(*stem));
}

bool QuantizationFinder::is_state(const Tensor& tensor) const {
  const std::string& name = tensor.name;
  if (has_name_of_state(tensor) || float_scales_.is_scale(name)) return true;
  for (const std::string_view word : {"scale", "zero_point"}) {
    const std::optional<std::string> stem = stem_before(name, word);
    if (stem && (integer_stems_.contains(*stem) || (scale_stems_.contains(*stem) && zero_point_stems_.contains(*stem))))
      return true;
  }
  const std::string module = module_of(name);
  const std::string_view leaf = leaf_of(name);
  if (packed_weights_.contains(module) || (integer_stems_.contains(module) && stem_of_codes(name) != module))
    return true;
  if (modules_with_quantized_dtype_.contains(module) && info(tensor.dtype).kind != DTypeKind::quantized)
    return leaf == "bias" || module.ends_with("_packed_params");
  if (!modules_with_codes_.contains(module) || is_listed(names_of_codes, leaf)) return false;
  // A layer with codes holds nothing else but its bias and what decodes them, so unknown schemes are covered too.
  // The top level is no layer.
  if (!module.empty()) return !leaf.ends_with("bias");
  return leaf.find("scale") != std::string_view::npos || leaf.starts_with("zero") || leaf == "biases" ||
         leaf == "codebooks";
}

bool QuantizationFinder::is_codes(const Tensor& tensor) const {
  const DTypeInfo& type = info(tensor.dtype);
  if (type.kind == DTypeKind::quantized || packed_weights_.contains(tensor.name)) return true;
  const bool is_narrow_float = type.kind == DTypeKind::floating && type.block_bytes <= type.block_elements;
  if ((!is_narrow_float && !is_integer_matrix(tensor)) || is_state(tensor)) return false;
  return is_narrow_float || is_listed(names_of_codes, leaf_of(tensor.name)) ||
         scale_stems_.contains(stem_of_codes(tensor.name));
}

std::string QuantizationFinder::reason_to_keep(const Tensor& tensor) const {
  if (is_codes(tensor)) return "it holds the packed codes of a quantized weight";
  return is_state(tensor) ? "it is a scale or other quantization state" : "";
}

}  // namespace tensorctl
