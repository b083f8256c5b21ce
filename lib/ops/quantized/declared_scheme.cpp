// Looks in the config, then in the quantizers' own files, then for marks among the tensors.
#include "ops/quantized/declared_scheme.h"

#include <algorithm>

#include "catalog/folder/json_file.h"
#include "catalog/folder/open_folder.h"
#include "core/fail.h"
#include "core/names.h"
#include "ops/quantized/schemes.h"

namespace tensorctl::quantized {
namespace {

struct Scheme {
  std::string_view name;
  LayerFinder (*open)(const Checkpoint& checkpoint, SettingsView settings);
};

constexpr auto schemes = std::to_array<Scheme>({
    {"awq", open_awq},
    {"bitsandbytes", open_bitsandbytes},
    {"comfyui", open_comfyui},
    {"compressed-tensors", open_compressed_tensors},
    {"fbgemm_fp8", open_fp8},
    {"fp8", open_fp8},
    {"gptq", open_gptq},
    {"mlx", open_mlx},
    {"modelopt", open_modelopt},
    {"mxfp4", open_mxfp4},
});

struct Declaration {
  std::string scheme;
  Value settings{};
};

std::optional<Declaration> find_in_config(SettingsView config) {
  for (const std::string_view key : description_keys) {
    const SettingsView settings(config.find(key));
    if (settings.entries().empty()) continue;
    std::string scheme = settings.word({"quant_method"});
    // Only these three were ever written without their name.
    if (scheme.empty() && SettingsView(config.find("quantization")).is_set("bits"))
      return Declaration{"mlx", *config.find("quantization")};
    if (scheme.empty() && settings.is_set("quant_algo")) scheme = "modelopt";
    if (scheme.empty() && (settings.is_set("load_in_4bit") || settings.is_set("load_in_8bit"))) scheme = "bitsandbytes";
    if (scheme.empty()) fail(ErrorCode::unsupported, "the config's {} has no quant_method", key);
    return Declaration{std::move(scheme), *config.find(key)};
  }
  return std::nullopt;
}

std::optional<Declaration> find_in_files(const Origin& origin) {
  if (!origin.model_folder) return std::nullopt;
  const ModelFolder& model = *origin.model_folder;
  constexpr auto scheme_of_file = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"quantize_config.json", "gptq"}, {"quant_config.json", "awq"}, {"hf_quant_config.json", "modelopt"}});
  for (const auto& [name, scheme] : scheme_of_file) {
    const std::vector<std::string>& obsolete = origin.obsolete_companions;
    if (std::find(obsolete.begin(), obsolete.end(), name) != obsolete.end() || !(model.place / name).is_file())
      continue;
    Value settings = read_json_file(model.place / name, origin.limits);
    return Declaration{SettingsView(&settings).word({"quant_method"}, scheme), std::move(settings)};
  }
  return std::nullopt;
}

std::optional<Declaration> find_declaration(const Checkpoint& checkpoint) {
  const SettingsView config(checkpoint.origin.config.get());
  if (auto found = find_in_config(config)) return found;
  if (auto found = find_in_config(SettingsView(config.find("text_config")))) return found;
  const std::span<const Tensor> tensors = checkpoint.tensors();
  // Looking for a file costs a request where the folder is remote, so plain models are spared that.
  const auto may_need_file = [](const Tensor& each) {
    return each.name.ends_with("qweight") || each.name.ends_with("weight_scale") || is_fp8(each.dtype);
  };
  if (std::any_of(tensors.begin(), tensors.end(), may_need_file)) {
    if (auto found = find_in_files(checkpoint.origin)) return found;
  }
  if (checkpoint.metadata.find(comfyui_metadata_key) != nullptr ||
      std::any_of(tensors.begin(), tensors.end(), is_comfyui_mark)) {
    return Declaration{"comfyui"};
  }
  if (std::any_of(tensors.begin(), tensors.end(), is_bitsandbytes_state)) return Declaration{"bitsandbytes"};
  return std::nullopt;
}

LayerFinder open_scheme(const Checkpoint& checkpoint, const Declaration& declared) {
  std::string names;
  for (const Scheme& scheme : schemes) {
    if (scheme.name == declared.scheme) return scheme.open(checkpoint, SettingsView(&declared.settings));
    names.append(names.empty() ? "" : ", ").append(scheme.name);
  }
  fail(ErrorCode::unsupported, "cannot dequantize the quant_method {}, only {}", quote(declared.scheme), names);
}

/// A model with plain weights computes without these.
bool scales_activations(const Tensor& tensor, const std::unordered_set<std::string>& quantized_modules) {
  constexpr auto of_layer = std::to_array<std::string_view>({"input_scale", "input_zero_point", "input_global_scale",
                                                             "activation_scale", "output_scale", "output_zero_point",
                                                             "scale_input", "qscale_act", "input_scale_ub"});
  constexpr auto of_attention = std::to_array<std::string_view>(
      {"k_scale", "v_scale", "q_scale", "kv_scale", "k_zero_point", "v_zero_point", "q_zero_point"});
  const auto is_leaf = [&](std::string_view leaf) { return stem_of(tensor, leaf).has_value(); };
  if (std::any_of(of_layer.begin(), of_layer.end(), is_leaf))
    return tensor.element_count() == 1 || quantized_modules.contains(module_of(tensor.name));
  // A vector of that name is an ordinary weight of some models.
  return std::any_of(of_attention.begin(), of_attention.end(), is_leaf) &&
         (tensor.shape.empty() || tensor.shape.back() == 1);
}

}  // namespace

ScaledModel find_scaled_model(const Checkpoint& checkpoint) {
  const std::optional<Declaration> declared = find_declaration(checkpoint);
  if (!declared) return {};
  const LayerFinder find_layer = open_scheme(checkpoint, *declared);
  ScaledModel model{declared->scheme};
  std::unordered_set<std::string> modules;
  for (const Tensor& tensor : checkpoint.tensors()) {
    std::optional<Layer> layer = in_tensor(tensor.name, [&] { return find_layer(tensor); });
    if (!layer) continue;
    if (layer->name != tensor.name && checkpoint.find(layer->name) != nullptr)
      in_tensor(tensor.name,
                [&] { fail(ErrorCode::corrupt, "it stands for {}, which is there too", quote(layer->name)); });
    model.used.insert(layer->parts.begin(), layer->parts.end());
    modules.insert(module_of(layer->name));
    model.layers.push_back(std::move(*layer));
  }
  for (const Tensor& tensor : checkpoint.tensors()) {
    const bool is_mark = is_comfyui_mark(tensor) && stem_of(tensor, "scaled_fp8");
    if (is_mark || scales_activations(tensor, modules)) model.used.insert(&tensor);
  }
  return model;
}

}  // namespace tensorctl::quantized
