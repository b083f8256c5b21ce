// Tells roles from names, and reads the lists of components.
#include "catalog/folder/part_names.h"

#include <algorithm>
#include <array>

#include "catalog/folder/json_file.h"
#include "catalog/formats.h"
#include "catalog/layouts/model_folder.h"
#include "catalog/weights_names.h"
#include "core/ascii.h"
#include "core/fail.h"

namespace tensorctl {
namespace {

/// Without the extension, and without a number at the end: "rng_state" for "rng_state_3.pth".
std::string bare_stem(std::string_view name) {
  const std::string stem = lower_case(name.substr(0, name.find('.')));
  return stem.substr(0, stem.find_last_not_of("0123456789_-") + 1);
}

template <std::size_t Size>
bool is_one_of(std::string_view word, const std::array<std::string_view, Size>& words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// A list that does not parse is reported as any other JSON file is.
Value read_list(const Folder& folder, std::string_view name, const Limits& limits) {
  try {
    return folder.has(name) ? read_json_file(folder.place / name, limits) : Value();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::io) throw;
    return {};
  }
}

}  // namespace

std::string_view to_string(PartRole role) {
  constexpr std::array<std::string_view, 5> names = {"main", "component", "training_state", "alternative", "companion"};
  return names.at(static_cast<std::size_t>(role));
}

bool is_training_state_name(std::string_view name) {
  constexpr auto stems = std::to_array<std::string_view>({"optimizer", "optim", "optimizer_state", "scheduler",
                                                          "lr_scheduler", "rng_state", "random_states", "scaler",
                                                          "sampler", "dl_state_dict", "custom_checkpoint"});
  for (const Format& format : all_formats()) {
    if (format.is_training_state != nullptr && format.is_training_state(name)) return true;
  }
  return is_one_of(bare_stem(name), stems) && kind_of_ending(whole_name(name)) == NameKind::weights;
}

PartRole role_of_other_weights(std::string_view name, std::string_view chosen) {
  if (is_training_state_name(name)) return PartRole::training_state;
  const std::string stem = bare_stem(name);
  const bool is_same_model = kind_of_ending(name) != NameKind::weights || stem == "consolidated" ||
                             name.substr(0, name.find('.')) == chosen.substr(0, chosen.find('.')) ||
                             is_same_kind_of_weights(name, chosen);
  return is_same_model ? PartRole::alternative : PartRole::component;
}

std::optional<PartRole> find_role_of_folder(std::string_view name) {
  constexpr auto of_training = std::to_array<std::string_view>(
      {"checkpoint", "checkpoints", "last-checkpoint", "global_step", "step", "epoch", "optimizer"});
  constexpr auto of_exports = std::to_array<std::string_view>(
      {"onnx", "openvino", "coreml", "gguf", "tflite", "saved_model", "original", "metal"});
  const std::string stem = bare_stem(name);
  if (is_one_of(stem, of_training)) return PartRole::training_state;
  return is_one_of(stem, of_exports) ? std::optional(PartRole::alternative) : std::nullopt;
}

std::vector<std::string> find_listed_components(const Folder& folder, const Limits& limits) {
  std::vector<std::string> names;
  const Value modules = read_list(folder, module_list_name, limits);
  for (const Value& module :
       modules.find_items() != nullptr ? std::span(*modules.find_items()) : std::span<const Value>()) {
    const std::string type = text_under(&module, "type");
    if (type.ends_with(".Dense") || type.ends_with(".Transformer")) names.push_back(text_under(&module, "path"));
  }
  const Value pipeline = read_list(folder, pipeline_index_name, limits);
  const auto* entries = pipeline.get_if<Map>();
  for (const MapEntry& entry : entries != nullptr ? std::span(entries->entries) : std::span<const MapEntry>()) {
    // Each is [library, class]. Schedulers, tokenizers and the like have no weights.
    const std::vector<Value>* pair = entry.value.find_items();
    const auto* type = pair != nullptr && pair->size() == 2 ? pair->back().get_if<std::string>() : nullptr;
    const auto has = [&](std::string_view word) { return type->find(word) != std::string::npos; };
    if (type != nullptr && (has("Model") || has("Autoencoder") || has("Checker"))) names.push_back(key_text(entry.key));
  }
  return names;
}

}  // namespace tensorctl
