// Finds a module's parameters, buffers and children in its pickled state.
#include "formats/pytorch/pickled_modules.h"

namespace tensorctl::pytorch {
namespace {

/// What a dict was made from: another dict, or under Python 2 a list of pairs. May be null.
const pickle::Node* initial_content(const pickle::Node& dict) {
  if (dict.kind != pickle::Kind::call || dict.callee() == "collections.defaultdict") return nullptr;
  return dict.arguments(0).empty() ? nullptr : dict.arguments(1)[0];
}

}  // namespace

bool is_dict_class(std::string_view name) {
  return name == "collections.OrderedDict" || name == "collections.Counter" || name == "collections.defaultdict" ||
         name == "builtins.dict";
}

bool is_dict(const pickle::Node& node) { return node.kind == pickle::Kind::dict || is_dict_class(node.callee()); }

std::vector<const pickle::Node*> entries_of(const pickle::Node& dict) {
  std::vector<const pickle::Node*> entries;
  const pickle::Node* initial = initial_content(dict);
  if (initial != nullptr && initial->kind == pickle::Kind::dict) {
    entries = initial->items;
  } else if (initial != nullptr) {
    for (const pickle::Node* pair : initial->as_sequence()) {
      const auto key_and_value = pair->as_sequence(2).first(2);
      entries.insert(entries.end(), key_and_value.begin(), key_and_value.end());
    }
  }
  entries.insert(entries.end(), dict.items.begin(), dict.items.end());
  return entries;
}

bool is_module_state(const pickle::Node* state) { return state != nullptr && state->find("_modules") != nullptr; }

bool is_module_table(std::string_view key) { return key == "_parameters" || key == "_buffers" || key == "_modules"; }

bool is_unused_table(std::string_view key, const pickle::Node& value) {
  if (!key.starts_with('_')) return false;
  if (value.kind == pickle::Kind::none) return true;
  if ((value.kind != pickle::Kind::set && !is_dict(value)) || !value.items.empty()) return false;
  const pickle::Node* initial = initial_content(value);
  return initial == nullptr || initial->items.empty();
}

std::unordered_set<std::string_view> non_persistent_buffers(const pickle::Node& state) {
  const pickle::Node* set = state.find("_non_persistent_buffers_set");
  // Before protocol 4, a set is a call with a list.
  if (set != nullptr && set->call != nullptr) set = set->arguments(0).empty() ? nullptr : set->arguments(1)[0];
  std::unordered_set<std::string_view> names;
  if (set == nullptr) return names;
  for (const pickle::Node* name : set->items) names.insert(name->text);
  return names;
}

bool computes_its_state_dict(std::string_view class_name) {
  return class_name.starts_with("torch.") && class_name.find(".quantized.") != std::string_view::npos;
}

const pickle::Node* find_graph_module_state(const pickle::Node& node) {
  if (!node.callee().starts_with("torch.fx.") || node.call->state != nullptr) return nullptr;
  for (const pickle::Node* argument : node.arguments(0)) {
    if (argument->kind == pickle::Kind::dict && is_module_state(argument)) return argument;
  }
  return nullptr;
}

bool is_script_class(std::string_view class_name) { return class_name.starts_with("__torch__."); }

}  // namespace tensorctl::pytorch
