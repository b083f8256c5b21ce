// Knows the keys under which configs name a dtype and count layers.
#include "ops/folder/config_edits.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "catalog/folder/json_file.h"
#include "core/fail.h"
#include "core/values/outer_spaces.h"
#include "ops/edit/metadata_paths.h"

namespace tensorctl {
namespace {

constexpr auto dtype_keys = std::to_array<std::string_view>({"dtype", "torch_dtype"});
constexpr auto layer_keys = std::to_array<std::string_view>({"num_hidden_layers", "n_layer", "n_layers", "num_layers",
                                                             "encoder_layers", "decoder_layers", "num_decoder_layers"});

/// Calls `visit` with each entry of the config and of the configs of its sub-models, and with the path to its map.
template <class Visit>
void for_each_model_entry(const Value& config, std::vector<std::string> path, const Visit& visit) {
  const auto* map = config.get_if<Map>();
  if (map == nullptr) return;
  for (const MapEntry& entry : map->entries) {
    const std::string key = key_text(entry.key);
    path.push_back(key);
    visit(path, entry.value);
    if (key != "quantization_config" && key != "quantization") for_each_model_entry(entry.value, path, visit);
    path.pop_back();
  }
}

bool is_among(std::string_view key, std::span<const std::string_view> keys) {
  return std::find(keys.begin(), keys.end(), key) != keys.end();
}

std::string joined(const std::vector<std::string>& path) {
  std::string whole;
  for (const std::string& step : path) whole += (whole.empty() ? "" : ".") + step;
  return whole;
}

/// The numbers of the layers in each stack: "h." has 0 and 1 for "h.0.mlp.weight" and "h.1.mlp.weight".
void note_layer(std::string_view name, std::map<std::string, std::set<std::string>>& stacks) {
  for (std::size_t start = 0, end = 0; (end = name.find('.', start)) != std::string_view::npos; start = end + 1) {
    const std::string_view step = name.substr(start, end - start);
    if (step.empty() || step.find_first_not_of("0123456789") != std::string_view::npos) continue;
    stacks[std::string(name.substr(0, start))].emplace(step);
    return;
  }
}

const Value* first_of(const Value* config, std::span<const std::string_view> keys) {
  if (config == nullptr) return nullptr;
  for (const Value* map : {config, config->find("text_config")}) {
    for (const std::string_view key : keys) {
      const Value* value = map != nullptr ? map->find(key) : nullptr;
      if (value != nullptr && !value->is_null()) return value;
    }
  }
  return nullptr;
}

}  // namespace

std::vector<ConfigEdit> dtype_edits(const Value& config, DType dtype) {
  constexpr auto names = std::to_array<std::pair<DType, const char*>>(
      {{DType::f64, "float64"}, {DType::f32, "float32"}, {DType::f16, "float16"}, {DType::bf16, "bfloat16"}});
  const auto* name = std::find_if(names.begin(), names.end(), [&](const auto& each) { return each.first == dtype; });
  std::vector<ConfigEdit> edits;
  if (name == names.end()) return edits;
  for_each_model_entry(config, {}, [&](const std::vector<std::string>& path, const Value& value) {
    const auto* old = value.get_if<std::string>();
    if (is_among(path.back(), dtype_keys) && old != nullptr && old->find("float") != std::string::npos)
      edits.push_back({path, Value(name->second)});
  });
  return edits;
}

ConfigEdit edit_for_setting(const Value& config, const Setting& setting, std::vector<std::string>& warnings) {
  const std::string key(without_outer_spaces(setting.key));
  const std::string words(without_outer_spaces(setting.text));
  if (key.empty() || !is_utf8(key + words))
    fail(ErrorCode::invalid_argument, "a config needs a key and a value in UTF-8");
  ConfigEdit edit;
  const Value* old = &config;
  for (std::string_view rest = key; !rest.empty();) {
    if (old != nullptr && old->get_if<Map>() == nullptr && !old->is_null())
      fail(ErrorCode::invalid_argument, "cannot set {}: {} is no object", quote(key), quote(joined(edit.path)));
    const std::string_view step = old != nullptr && old->find(rest) != nullptr ? rest : rest.substr(0, rest.find('.'));
    old = old != nullptr ? old->find(step) : nullptr;
    edit.path.emplace_back(step);
    rest.remove_prefix(std::min(rest.size(), step.size() + 1));
  }
  const std::string as_json = words == "True" ? "true" : words == "False" ? "false" : words == "None" ? "null" : words;
  Value value = parse_json_value(as_json).value_or(words);
  const auto is_number = [](const Value& each) {
    return each.get_if<std::int64_t>() != nullptr || each.get_if<double>() != nullptr;
  };
  if (old == nullptr) {
    if (const std::string hint = suggest_path(config, key); !hint.empty())
      warnings.push_back(text("the config had no key {}, so it is added{}", quote(key), hint));
  } else if (old->get_if<std::string>() != nullptr && is_number(value)) {
    value = words;
  } else if (const auto* whole = value.get_if<std::int64_t>(); whole != nullptr && old->get_if<double>() != nullptr) {
    value = static_cast<double>(*whole);
  } else if ((is_number(*old) || old->get_if<bool>() != nullptr) && value.get_if<std::string>() != nullptr) {
    fail(ErrorCode::invalid_argument, "{} in the config is {}, not {}", quote(key),
         is_number(*old) ? "a number" : "true or false", quote(words));
  }
  edit.value = std::move(value);
  return edit;
}

std::vector<std::string> apply_edits(Value& config, std::span<const ConfigEdit> edits) {
  std::vector<std::string> changes;
  for (const ConfigEdit& edit : edits) {
    Value* owner = &config;
    for (const std::string& step : std::span(edit.path).first(edit.path.size() - 1)) {
      if (owner != nullptr && edit.value && owner->find(step) == nullptr) owner->set(step, Map{});
      owner = owner != nullptr ? const_cast<Value*>(owner->find(step)) : nullptr;
    }
    const Value* old = owner != nullptr ? owner->find(edit.path.back()) : nullptr;
    if (owner == nullptr || (edit.value ? old != nullptr && *old == *edit.value : old == nullptr)) continue;
    changes.push_back(text("{}: {} -> {}", printable(joined(edit.path)),
                           old != nullptr ? printable(to_string(*old), 60) : "absent",
                           edit.value ? printable(to_string(*edit.value), 60) : "absent"));
    if (edit.value) {
      owner->set(edit.path.back(), *edit.value);
    } else {
      std::erase_if(std::get<Map>(owner->data).entries,
                    [&](const MapEntry& entry) { return key_text(entry.key) == edit.path.back(); });
    }
  }
  return changes;
}

void edit_config(Origin& origin, std::span<const ConfigEdit> edits) {
  origin.config_edits.insert(origin.config_edits.end(), edits.begin(), edits.end());
  if (!origin.config || origin.config->get_if<Map>() == nullptr) return;
  Value config = *origin.config;
  apply_edits(config, edits);
  origin.config = std::make_shared<const Value>(std::move(config));
}

bool differ_only_in_dtype(Value left, Value right) {
  for (Value* config : {&left, &right}) apply_edits(*config, dtype_edits(*config, DType::f32));
  return left == right;
}

void warn_of_missing_layers(const Checkpoint& checkpoint, const Value& config, std::vector<std::string>& warnings) {
  std::map<std::string, std::set<std::string>> touched;
  std::map<std::string, std::set<std::string>> kept;
  for (const std::string& name : checkpoint.origin.left_out) note_layer(name, touched);
  if (touched.empty()) return;
  for (const Tensor& tensor : checkpoint.tensors()) note_layer(tensor.name, kept);
  std::map<std::size_t, std::string> key_of_count;
  for_each_model_entry(config, {}, [&](const std::vector<std::string>& path, const Value& value) {
    if (const auto* count = value.get_if<std::int64_t>(); count != nullptr && is_among(path.back(), layer_keys))
      key_of_count.emplace(static_cast<std::size_t>(*count), joined(path));
  });
  // Where a stack is gone under its name, it may have been renamed.
  std::size_t tallest = 0;
  for (const auto& [stack, layers] : kept)
    tallest = touched.contains(stack) ? tallest : std::max(tallest, layers.size());
  for (const auto& [stack, layers] : touched) {
    const std::size_t count = kept.contains(stack) ? kept.at(stack).size() : tallest;
    const auto stated = key_of_count.lower_bound(count);
    if (stated == key_of_count.end() || stated->first == count || stated->first > count + layers.size()) continue;
    warnings.push_back(text("the config has {} = {}, but the output has {} under {}", printable(stated->second),
                            stated->first, count_text(count, "layer"), quote(stack)));
  }
}

ConfigFacts facts_of(const Value* config, const Value* adapter_config) {
  ConfigFacts facts;
  const auto add = [&](const char* name, const Value* from, std::initializer_list<std::string_view> keys) {
    const Value* value = first_of(from, keys);
    if (const auto* items = value != nullptr ? value->find_items() : nullptr)
      value = items->empty() ? nullptr : items->data();
    if (value != nullptr) facts.emplace_back(name, *value);
  };
  add("architecture", config, {"architectures", "_class_name", "model_type", "architecture"});
  if (const Value* layers = first_of(config, layer_keys)) facts.emplace_back("layers", *layers);
  add("dtype", config, {"dtype", "torch_dtype"});
  add("quantization", config != nullptr ? config->find("quantization_config") : nullptr, {"quant_method", "bits"});
  add("adapter", adapter_config, {"peft_type"});
  add("rank", adapter_config, {"r"});
  add("base", adapter_config, {"base_model_name_or_path"});
  return facts;
}

}  // namespace tensorctl
