// Adapters in one file without a config: kohya's, and those of diffusers and ComfyUI. kohya's names have "_" for every
// ".", which cannot be undone, so all names are flattened like that before they are compared.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <unordered_map>

#include "catalog/folder/json_file.h"
#include "core/fail.h"
#include "numeric/numbers.h"
#include "ops/lora/adapter.h"
#include "ops/lora/peft_config.h"
#include "tensorctl/content.h"

namespace tensorctl::lora {
namespace {

/// A network of a diffusion model: what its names start with in an adapter, and what they may start with in a model.
struct Network {
  std::string_view in_adapter;
  std::array<std::string_view, 5> in_model;
  /// A folder of this network alone has no prefix. That of a second encoder would pass for the first.
  bool may_be_whole_model = true;
};

constexpr std::array<std::string_view, 5> denoiser{"model.diffusion_model.", "diffusion_model.", "unet.",
                                                   "transformer."};
constexpr std::array<std::string_view, 5> first_encoder{"cond_stage_model.transformer.",
                                                        "conditioner.embedders.0.transformer.",
                                                        "text_encoders.clip_l.transformer.", "text_encoder."};
constexpr auto networks = std::to_array<Network>({
    {"lora_unet_", denoiser},
    {"lora_te_", first_encoder},
    {"lora_te1_", first_encoder},
    {"lora_te2_", {"text_encoder_2."}, false},
    {"lora_te3_", {"text_encoders.t5xxl.transformer.", "text_encoder_2.", "text_encoder_3."}, false},
    {"unet.", denoiser},
    {"transformer.", denoiser},
    {"diffusion_model.", denoiser},
    {"text_encoder.", first_encoder},
    {"text_encoder_2.", {"text_encoder_2."}, false},
});

constexpr auto single_file_factors = std::to_array<std::pair<std::string_view, const Tensor * Factors::*>>({
    {".lora_down.weight", &Factors::down},
    {".lora_up.weight", &Factors::up},
    {".lora_A.weight", &Factors::down},
    {".lora_B.weight", &Factors::up},
    {".lora.down.weight", &Factors::down},
    {".lora.up.weight", &Factors::up},
});

std::string flattened(std::string name) {
  std::replace(name.begin(), name.end(), '.', '_');
  return name;
}

/// The weights under a prefix, by their flattened modules. Null where two share one.
using FlatNames = std::unordered_map<std::string, const Tensor*>;

FlatNames flat_names_under(std::string_view prefix, const Checkpoint& model) {
  constexpr std::string_view ending = ".weight";
  FlatNames names;
  for (const Tensor& tensor : model.tensors()) {
    const std::string& name = tensor.name;
    if (name.size() <= prefix.size() + ending.size() || !name.starts_with(prefix) || !name.ends_with(ending)) continue;
    const auto [entry, is_new] =
        names.emplace(flattened(name.substr(prefix.size(), name.size() - prefix.size() - ending.size())), &tensor);
    if (!is_new) entry->second = nullptr;
  }
  return names;
}

/// False if the model has none of the network's layers.
bool find_targets(const Network& network, std::vector<Factors>& layers, const Checkpoint& model) {
  std::vector<std::string_view> prefixes(network.in_model.begin(), network.in_model.end());
  std::erase(prefixes, "");
  if (network.may_be_whole_model) prefixes.emplace_back();
  for (const std::string_view prefix : prefixes) {
    const FlatNames names = flat_names_under(prefix, model);
    std::vector<std::string> missing;
    for (Factors& factors : layers) {
      const auto found = names.find(flattened(factors.module.substr(network.in_adapter.size())));
      if (found == names.end()) {
        missing.push_back(factors.module);
      } else if (found->second == nullptr) {
        fail(ErrorCode::invalid_argument, "{} stands for more than one weight of the base", quote(factors.module));
      } else {
        factors.target = found->second->name;
      }
    }
    if (missing.empty()) return true;
    if (missing.size() == layers.size()) continue;
    fail(ErrorCode::invalid_argument, "it is for another model: the base has no weight for {} of its {}: {}",
         missing.size(), count_text(layers.size(), "module"), name_list(missing));
  }
  return false;
}

double read_alpha(const Tensor& alpha) {
  return in_tensor(alpha.name, [&] {
    if (alpha.element_count() != 1 || !info(alpha.dtype).is_addressable() || !decodes_to_f64(alpha.dtype))
      fail(ErrorCode::corrupt, "it must be one number, but is {} {}", to_string(alpha.dtype), shape_text(alpha.shape));
    std::array<std::byte, sizeof(double)> stored{};
    read_into(alpha, std::span(stored).first(alpha.byte_size()));
    double value = 0;
    decode_f64(alpha.dtype, stored.data(), {&value, 1});
    if (!std::isfinite(value)) fail(ErrorCode::corrupt, "it is {}", value);
    return value;
  });
}

/// diffusers keeps a PEFT config in the metadata, with the network before each key if there are several.
std::optional<PeftConfig> find_embedded_config(const Checkpoint& adapter, std::string_view network) {
  constexpr std::string_view key = "lora_adapter_metadata";
  if (adapter.metadata.find(key) == nullptr) return std::nullopt;
  const std::optional<Value> all = parse_json_value(text_under(&adapter.metadata, key));
  if (!all) fail(ErrorCode::corrupt, "the metadata entry {} is no JSON", quote(key));
  Map own;
  for (const auto& [name, value] : SettingsView(&*all).entries()) {
    const std::string path = key_text(name);
    if (path.starts_with(network) || path.find('.') == std::string::npos)
      own.entries.push_back({path.substr(path.starts_with(network) ? network.size() : 0), value});
  }
  if (own.entries.empty()) return std::nullopt;
  const Value settings(std::move(own));
  return PeftConfig(SettingsView(&settings));
}

std::map<std::string, Factors> pair_up(const Checkpoint& adapter) {
  constexpr std::string_view alpha_ending = ".alpha";
  std::map<std::string, Factors> layers;
  for (const Tensor& tensor : adapter.tensors()) {
    const std::string& name = tensor.name;
    const auto* known = std::find_if(single_file_factors.begin(), single_file_factors.end(),
                                     [&](const auto& each) { return name.ends_with(each.first); });
    const bool is_factor = known != single_file_factors.end();
    if (!is_factor && !name.ends_with(alpha_ending)) {
      in_tensor(name, [] {
        fail(ErrorCode::unsupported, "it is no factor of a plain LoRA, so the file is no such adapter");
      });
    }
    const std::string module = name.substr(0, name.size() - (is_factor ? known->first : alpha_ending).size());
    Factors& factors = layers.try_emplace(module, Factors{module}).first->second;
    if (is_factor && std::exchange(factors.*known->second, &tensor) != nullptr)
      in_tensor(name, [] { fail(ErrorCode::corrupt, "its module has this factor twice"); });
  }
  return layers;
}

}  // namespace

Changes read_single_file(const Checkpoint& adapter, const Checkpoint& model) {
  std::map<const Network*, std::vector<Factors>> by_network;
  for (const auto& entry : pair_up(adapter)) {
    const std::string& module = entry.first;
    const auto* network = std::find_if(networks.begin(), networks.end(),
                                       [&](const Network& each) { return module.starts_with(each.in_adapter); });
    if (network == networks.end()) {
      fail(ErrorCode::unsupported,
           "{} starts with no known network, such as lora_unet_, and there is no adapter_config.json", quote(module));
    }
    by_network[network].push_back(entry.second);
  }

  Changes changes;
  std::vector<std::string> unmatched;
  for (auto& [network, layers] : by_network) {
    const std::optional<PeftConfig> config = find_embedded_config(adapter, network->in_adapter);
    for (Factors& factors : layers) {
      const std::uint64_t rank = rank_of(factors);
      if (const Tensor* stored = adapter.find(factors.module + ".alpha")) {
        const double alpha = read_alpha(*stored);
        factors.scale = alpha == 0 ? 1 : alpha / static_cast<double>(rank);
      } else if (config) {
        factors.scale = config->scale_of(factors.module.substr(network->in_adapter.size()), rank);
      }
    }
    if (find_targets(*network, layers, model)) {
      changes.factors.insert(changes.factors.end(), layers.begin(), layers.end());
      continue;
    }
    unmatched.push_back(layers.front().module);
    changes.warnings.push_back(text("the base has none of the {} under {}, so they are not merged",
                                    count_text(layers.size(), "module"), quote(network->in_adapter)));
  }
  if (by_network.empty()) fail(ErrorCode::invalid_argument, "it has no LoRA factors");
  if (changes.factors.empty()) {
    fail(ErrorCode::invalid_argument,
         "it is for another model, or for other names: the base has none of its modules, such as {}",
         name_list(unmatched));
  }
  return changes;
}

}  // namespace tensorctl::lora
