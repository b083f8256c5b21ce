// Walks the metadata tree for the marks of module attributes.
#include "formats/pytorch/state_dict.h"

#include <unordered_set>

#include "formats/pytorch/torch_names.h"

namespace tensorctl::pytorch {
namespace {

/// The marks count only below a module, so that a selection of what is marked keeps it.
enum class Within : std::uint8_t { no_module, module, held_module };

void collect_outsiders(const Value& value, Within within, std::unordered_set<std::string_view>& names) {
  if (const auto* reference = value.get_if<TensorRef>()) {
    if (within == Within::held_module || (within == Within::module && value.exact_type == exact::module_attribute))
      names.insert(reference->name);
  } else if (const auto* map = value.get_if<Map>()) {
    for (const MapEntry& entry : map->entries) {
      collect_outsiders(entry.key, within, names);
      collect_outsiders(entry.value, within, names);
    }
  } else if (const auto* object = value.get_if<Object>()) {
    if (within == Within::no_module && is_module_type(value.exact_type)) {
      within = Within::module;
    } else if (value.exact_type == exact::held_module) {
      within = Within::held_module;
    }
    for (const Value& argument : object->arguments) collect_outsiders(argument, within, names);
    if (object->state) collect_outsiders(*object->state, within, names);
  } else if (const std::vector<Value>* items = value.find_items()) {
    for (const Value& item : *items) collect_outsiders(item, within, names);
  }
}

void remove_marks(Value& value) {
  if (value.exact_type == exact::module_attribute) value.exact_type.clear();
  if (value.exact_type == exact::held_module) value.exact_type = exact::module;
  if (auto* map = std::get_if<Map>(&value.data)) {
    for (MapEntry& entry : map->entries) {
      remove_marks(entry.key);
      remove_marks(entry.value);
    }
  } else if (auto* list = std::get_if<List>(&value.data)) {
    for (Value& item : list->items) remove_marks(item);
  } else if (auto* tuple = std::get_if<Tuple>(&value.data)) {
    for (Value& item : tuple->items) remove_marks(item);
  } else if (auto* object = std::get_if<Object>(&value.data)) {
    for (Value& argument : object->arguments) remove_marks(argument);
    if (!object->state) return;
    Value state = *object->state;
    remove_marks(state);
    object->state = std::make_shared<Value>(std::move(state));
  }
}

}  // namespace

std::vector<std::string> names_outside_state_dicts(const Checkpoint& checkpoint) {
  std::unordered_set<std::string_view> marked;
  collect_outsiders(checkpoint.metadata, Within::no_module, marked);
  std::vector<std::string> names;
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (has_role(tensor, role::attribute_in_module) || (!marked.empty() && marked.contains(tensor.name)))
      names.push_back(tensor.name);
  }
  return names;
}

void adopt_into_state_dicts(Checkpoint& checkpoint) {
  if (names_outside_state_dicts(checkpoint).empty()) return;
  remove_marks(checkpoint.metadata);
  for (Tensor& tensor : checkpoint.take_tensors()) {
    if (has_role(tensor, role::attribute_in_module)) tensor.residue.bytes = role::attribute;
    checkpoint.add(std::move(tensor), no_limits);
  }
}

}  // namespace tensorctl::pytorch
