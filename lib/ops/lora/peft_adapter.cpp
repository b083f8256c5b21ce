// Sorts the tensors of a PEFT adapter by what they do, and finds the model's names for them.
#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "catalog/folder/json_file.h"
#include "core/fail.h"
#include "core/names.h"
#include "ops/lora/adapter.h"
#include "ops/lora/peft_config.h"

namespace tensorctl::lora {
namespace {

struct FactorName {
  std::string_view ending;
  const Tensor* Factors::*member;
  bool is_embedding = false;
};

constexpr auto peft_factor_names = std::to_array<FactorName>({
    {".lora_A.weight", &Factors::down},
    {".lora_B.weight", &Factors::up},
    {".lora_embedding_A", &Factors::down, true},
    {".lora_embedding_B", &Factors::up, true},
    {".lora_B.bias", &Factors::bias},
    {".lora_magnitude_vector", &Factors::magnitudes},
    {".lora_magnitude_vector.weight", &Factors::magnitudes},
});

constexpr std::string_view token_rows_ending = ".token_adapter.trainable_tokens_delta";

std::string first_step_of(const std::string& name) { return name.substr(0, name.find('.') + 1); }

/// Heads lie outside the wrapper that a model may be saved with or without.
bool is_in_head(const std::string& name) {
  constexpr auto heads = std::to_array<std::string_view>(
      {"lm_head.", "score.", "classifier.", "pre_classifier.", "qa_outputs.", "cls.", "proj_out.", "embed_out."});
  return std::find(heads.begin(), heads.end(), first_step_of(name)) != heads.end();
}

/// One way from the adapter's names to the model's, which holds for the whole adapter.
struct Naming {
  std::string removed{};
  std::string added{};

  [[nodiscard]] std::string of(const std::string& name) const {
    return is_in_head(name) || !name.starts_with(removed) ? name : added + name.substr(removed.size());
  }
};

Naming choose_naming(const Changes& changes, const Checkpoint& model) {
  std::vector<std::string> needed;
  for (const Factors& factors : changes.factors) needed.push_back(factors.target);
  for (const TokenRows& tokens : changes.tokens) needed.push_back(tokens.target);
  std::erase_if(needed, is_in_head);
  if (needed.empty()) {
    for (const WholeTensor& whole : changes.whole) needed.push_back(whole.target);
    std::erase_if(needed, is_in_head);
  }
  if (needed.empty()) return {};

  std::vector<Naming> namings{{}, {.removed = first_step_of(needed.front())}};
  std::set<std::string> wrappers;
  for (const Tensor& tensor : model.tensors()) wrappers.insert(first_step_of(tensor.name));
  for (const std::string& wrapper : wrappers) {
    if (model.find(wrapper + needed.front()) != nullptr) namings.push_back({.added = wrapper});
  }
  std::vector<std::string> fewest_missing;
  std::optional<Naming> wrapped;
  for (const Naming& naming : namings) {
    std::vector<std::string> missing;
    for (const std::string& name : needed) {
      if (model.find(naming.of(name)) == nullptr) missing.push_back(module_of(name));
    }
    if (!missing.empty()) {
      if (fewest_missing.empty() || missing.size() < fewest_missing.size()) fewest_missing = std::move(missing);
    } else if (naming.added.empty()) {
      return naming;
    } else if (wrapped) {
      fail(ErrorCode::invalid_argument, "its modules are in the model both under {} and under {}",
           quote(wrapped->added), quote(naming.added));
    } else {
      wrapped = naming;
    }
  }
  if (wrapped) return *wrapped;
  fail(ErrorCode::invalid_argument, "it is for another model: the base has no weight for {} of its {}: {}",
       fewest_missing.size(), count_text(needed.size(), "module"), name_list(fewest_missing));
}

std::vector<std::uint64_t> token_indices(SettingsView settings, const std::string& module) {
  constexpr std::string_view key = "trainable_token_indices";
  const Value* indices = settings.find(key);
  if (indices == nullptr || indices->get_if<Map>() == nullptr) return settings.whole_numbers(key);
  const SettingsView by_module(indices);
  for (const MapEntry& entry : by_module.entries()) {
    if (const std::string ending = key_text(entry.key); module.ends_with(ending))
      return by_module.whole_numbers(ending);
  }
  return {};
}

/// The name of the tensor that a wrapper of PEFT's holds. Nothing for the copies that it saves by accident.
std::optional<std::string> unwrapped(std::string name) {
  for (const std::string_view copy : {".original_module.", ".modules_to_save."}) {
    if (name.find(copy) != std::string::npos) return std::nullopt;
  }
  for (const std::string_view wrapper : {".token_adapter.", ".base_layer."}) {
    if (const std::size_t at = name.find(wrapper); at != std::string::npos) name.erase(at, wrapper.size() - 1);
  }
  return name;
}

Changes sort_tensors(const Checkpoint& adapter, SettingsView settings) {
  Changes changes;
  std::unordered_map<std::string, std::size_t> place_of_module;
  for (const Tensor& tensor : adapter.tensors()) {
    const std::string name = tensor.name.substr(tensor.name.starts_with(peft_prefix) ? peft_prefix.size() : 0);
    const auto* known = std::find_if(peft_factor_names.begin(), peft_factor_names.end(),
                                     [&](const FactorName& each) { return name.ends_with(each.ending); });
    if (known != peft_factor_names.end()) {
      const std::string module = name.substr(0, name.size() - known->ending.size());
      const auto [place, is_new] = place_of_module.try_emplace(module, changes.factors.size());
      Factors& factors =
          is_new ? changes.factors.emplace_back(Factors{module, module + ".weight"}) : changes.factors[place->second];
      if (factors.*known->member != nullptr)
        in_tensor(tensor.name, [] { fail(ErrorCode::corrupt, "its module has this factor twice"); });
      factors.*known->member = &tensor;
      factors.is_embedding = factors.is_embedding || known->is_embedding;
    } else if (name.ends_with(token_rows_ending)) {
      const std::string module = name.substr(0, name.size() - token_rows_ending.size());
      changes.tokens.push_back({module + ".weight", &tensor, token_indices(settings, module)});
    } else if (name.find("lora_") != std::string::npos) {
      in_tensor(tensor.name,
                [] { fail(ErrorCode::unsupported, "it belongs to a variant of LoRA that is no plain sum"); });
    } else if (std::optional<std::string> target = unwrapped(name)) {
      changes.whole.push_back({std::move(*target), &tensor});
    }
  }
  return changes;
}

}  // namespace

Changes read_peft_adapter(const Checkpoint& adapter, const Value& config, const Checkpoint& model) {
  const SettingsView settings(&config);
  const PeftConfig peft(settings);
  Changes changes = sort_tensors(adapter, settings);
  if (changes.factors.empty()) fail(ErrorCode::invalid_argument, "it has no LoRA factors");
  for (Factors& factors : changes.factors) {
    factors.scale = peft.scale_of(factors.module, rank_of(factors));
    if (settings.flag("use_dora", false) && factors.magnitudes == nullptr)
      fail(ErrorCode::corrupt, "its config has use_dora, but {} lacks its lora_magnitude_vector",
           quote(factors.module));
  }

  const Naming naming = choose_naming(changes, model);
  for (Factors& factors : changes.factors) factors.target = naming.of(factors.target);
  for (TokenRows& tokens : changes.tokens) tokens.target = naming.of(tokens.target);
  for (WholeTensor& whole : changes.whole) {
    std::string target = naming.of(whole.target);
    if (model.find(target) != nullptr || model.find(whole.target) == nullptr) whole.target = std::move(target);
  }
  // PEFT goes by the class of each layer, and saves the flag as the last one left it.
  changes.has_transposed_layers =
      settings.flag("fan_in_fan_out", false) || text_under(model.origin.config.get(), "model_type") == "gpt2";
  changes.keeps_ends_tied = settings.flag("ensure_weight_tying", false);
  changes.saved_modules = settings.texts("modules_to_save");
  return changes;
}

}  // namespace tensorctl::lora
