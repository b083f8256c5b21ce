// Walks a tree by dotted paths, whose keys may have dots themselves.
#include "ops/edit/metadata_paths.h"

#include <algorithm>
#include <charconv>

#include "core/ascii.h"
#include "core/fail.h"
#include "core/values/outer_spaces.h"
#include "core/values/typed_text.h"
#include "core/values/typed_values.h"
#include "tensorctl/suggest.h"

namespace tensorctl {
namespace {

struct Place {
  Value* value;
  /// The part of the path that leads nowhere from there.
  std::string_view rest;
};

template <class Number>
bool parse_whole(std::string_view digits, Number& number) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size();
}

bool is_under(std::string_view path, std::string_view step) {
  return path.starts_with(step) && (path.size() == step.size() || path[step.size()] == '.');
}

Place deepest_place(Value& value, std::string_view path) {
  Place best{&value, path};
  const auto try_child = [&](std::string_view step, Value& child) {
    const Place found = deepest_place(child, path.substr(std::min(step.size() + 1, path.size())));
    const bool leads_on = found.rest.empty() || found.value->get_if<Map>() != nullptr;
    if (leads_on && found.rest.size() < best.rest.size()) best = found;
  };
  const auto try_items = [&](std::vector<Value>& items) {
    const std::string_view step = path.substr(0, path.find('.'));
    if (std::size_t index = 0; parse_whole(step, index) && index < items.size()) try_child(step, items[index]);
  };
  if (path.empty()) return best;
  if (auto* map = std::get_if<Map>(&value.data)) {
    for (MapEntry& entry : map->entries) {
      if (const std::string key = key_text(entry.key); is_under(path, key)) try_child(key, entry.value);
    }
  } else if (auto* list = std::get_if<List>(&value.data)) {
    try_items(list->items);
  } else if (auto* tuple = std::get_if<Tuple>(&value.data)) {
    try_items(tuple->items);
  } else if (auto* object = std::get_if<Object>(&value.data)) {
    if (Value* state = own_state(*object)) best = deepest_place(*state, path);
    try_items(object->arguments);
  }
  return best;
}

void replace_value(Value& value, const Setting& setting) {
  const auto require = [&](bool holds, std::string_view kind) {
    if (!holds) fail(ErrorCode::invalid_argument, "{} is {}, not {}", quote(setting.key), kind, quote(setting.text));
  };
  const std::string_view trimmed = without_outer_spaces(setting.text);
  if (auto* flag = std::get_if<bool>(&value.data)) {
    const std::string word = lower_case(trimmed);
    require(word == "true" || word == "false", "true or false");
    *flag = word == "true";
  } else if (value.get_if<std::int64_t>() != nullptr || value.get_if<BigInteger>() != nullptr) {
    std::int64_t number = 0;
    std::uint64_t large = 0;
    const bool is_small = parse_whole(trimmed, number);
    require(is_small || parse_whole(trimmed, large), "an integer");
    value.data = (is_small ? Value(number) : Value(large)).data;
  } else if (auto* real = std::get_if<double>(&value.data)) {
    require(parse_whole(trimmed, *real), "a number");
  } else if (auto* blob = std::get_if<Blob>(&value.data)) {
    blob->bytes = setting.text;
  } else if (value.is_null() || value.get_if<std::string>() != nullptr) {
    value = setting.text;
  } else if (value.get_if<List>() != nullptr && is_value_type_name(value.exact_type)) {
    std::optional<Value> list = parse_typed_text(setting.text, value.exact_type);
    require(list.has_value(), text("a list of the type {}", value.exact_type));
    value = std::move(list).value_or(Value());
  } else {
    fail(ErrorCode::invalid_argument, "cannot set {}: it is {}", quote(setting.key),
         value.get_if<TensorRef>() != nullptr ? "a tensor" : "a collection, so name one of its values");
  }
}

/// Takes a ":TYPE" off the key, and returns the value in that type. Nothing where the key has none.
std::optional<Value> take_typed_value(Setting& setting) {
  const std::size_t colon = setting.key.rfind(':');
  if (colon == std::string::npos) return std::nullopt;
  const std::string type(without_outer_spaces(std::string_view(setting.key).substr(colon + 1)));
  if (!is_value_type_name(type)) return std::nullopt;
  setting.key = std::string(without_outer_spaces(std::string_view(setting.key).substr(0, colon)));
  std::optional<Value> value = parse_typed_text(setting.text, type);
  if (!value)
    fail(ErrorCode::invalid_argument, "cannot set {}: {} is not a value of the type {}", quote(setting.key),
         quote(setting.text), type);
  return value;
}

Value subtree_at(const Place& place) {
  if (place.rest.empty()) return std::move(*place.value);
  auto* map = std::get_if<Map>(&place.value->data);
  if (map == nullptr) return {};
  for (MapEntry& entry : std::exchange(map->entries, {})) {
    const std::string key = key_text(entry.key);
    if (key.size() > place.rest.size() && is_under(key, place.rest))
      map->entries.push_back({key.substr(place.rest.size() + 1), std::move(entry.value)});
  }
  return std::move(*place.value);
}

/// Takes the attached entries out, and leaves the object that was saved.
std::vector<MapEntry> detach(Value& tree) {
  std::vector<MapEntry> attached;
  auto* map = std::get_if<Map>(&tree.data);
  if (map == nullptr) return attached;
  for (MapEntry& entry : std::exchange(map->entries, {}))
    (is_attached(entry) ? attached : map->entries).push_back(std::move(entry));
  if (map->entries.size() == 1 && map->entries.front().key.exact_type == added::root)
    tree = Value(std::move(map->entries.front().value));
  return attached;
}

void attach(Value& tree, std::vector<MapEntry> attached) {
  if (attached.empty()) return;
  if (tree.get_if<Map>() == nullptr) tree = Map{{{typed("", added::root), std::move(tree)}}};
  for (MapEntry& entry : attached) std::get<Map>(tree.data).entries.push_back(std::move(entry));
}

}  // namespace

bool holds_references(const Value& tree) {
  bool found = false;
  for_each_leaf(tree, [&](const std::string&, const Value& leaf) { found |= leaf.get_if<TensorRef>() != nullptr; });
  return found;
}

bool is_state_dict(const Value& value) {
  const auto* map = value.get_if<Map>();
  if (map == nullptr) return false;
  const auto is_tensor = [](const MapEntry& entry) { return entry.value.get_if<TensorRef>() != nullptr; };
  const auto is_of_a_module = [&](const MapEntry& entry) {
    const std::string key = key_text(entry.key);
    return is_tensor(entry) || is_attached(entry) || key.find('.') != std::string::npos || key == "_extra_state";
  };
  return std::any_of(map->entries.begin(), map->entries.end(), is_tensor) &&
         std::all_of(map->entries.begin(), map->entries.end(), is_of_a_module);
}

bool is_attached(const MapEntry& entry) { return entry.key.exact_type == added::attached; }

Value* own_state(Object& object) {
  if (!object.state) return nullptr;
  const auto copy = std::make_shared<Value>(*object.state);
  object.state = copy;
  return copy.get();
}

std::string keep_subtree(Value& tree, const std::string& path) {
  std::vector<MapEntry> attached = detach(tree);
  // A part of a step is no step.
  std::erase_if(attached, [](const MapEntry& entry) { return key_text(entry.key) == added::step_record; });
  const Place place = deepest_place(tree, path);
  tree = subtree_at(place);
  attach(tree, std::move(attached));
  return place.rest.empty() ? path : path.substr(0, path.size() - std::min(path.size(), place.rest.size() + 1));
}

Value* find_at_path(Value& tree, std::string_view path) {
  const Place place = deepest_place(tree, path);
  return place.rest.empty() ? place.value : nullptr;
}

std::string suggest_path(const Value& tree, std::string_view path) {
  std::vector<std::string> paths;
  for_each_leaf(tree, [&](const std::string& each, const Value& leaf) {
    if (leaf.get_if<TensorRef>() == nullptr) paths.push_back(each);
  });
  return suggestion(path, std::vector<std::string_view>(paths.begin(), paths.end()));
}

std::optional<Value> find_setting(const Checkpoint& checkpoint, const std::string& path) {
  Value settings = without_tensors(checkpoint.metadata);
  if (const Value* found = path.empty() ? nullptr : find_at_path(settings, path)) return *found;
  Value config = checkpoint.origin.config ? *checkpoint.origin.config : Value();
  if (const Value* found = path.empty() ? nullptr : find_at_path(config, path)) return *found;
  return std::nullopt;
}

void remove_setting(Value& tree, const std::string& key) {
  const std::string path(find_at_path(tree, key) != nullptr ? key : without_outer_spaces(key));
  const Value* found = path.empty() ? nullptr : find_at_path(tree, path);
  if (found == nullptr)
    fail(ErrorCode::not_found, "the metadata has no key {}{}", quote(path), suggest_path(tree, path));
  if (holds_references(*found)) fail(ErrorCode::invalid_argument, Remedy::exclude, "{} holds tensors", quote(path));
  // A key may have dots of its own, so each dot may be the one between the map and the key.
  for (std::size_t start = 0;; start = path.find('.', start) + 1) {
    Value* owner = find_at_path(tree, std::string_view(path).substr(0, start == 0 ? 0 : start - 1));
    if (auto* object = owner != nullptr ? std::get_if<Object>(&owner->data) : nullptr) owner = own_state(*object);
    auto* map = owner != nullptr ? std::get_if<Map>(&owner->data) : nullptr;
    const auto is_it = [&](const MapEntry& entry) { return key_text(entry.key) == path.substr(start); };
    if (map != nullptr && std::erase_if(map->entries, is_it) != 0) return;
    if (path.find('.', start) == std::string::npos)
      fail(ErrorCode::invalid_argument, "cannot remove {}: it is an item of a list", quote(path));
  }
}

std::string apply_setting(Value& tree, const Setting& given) {
  Setting setting = given;
  std::optional<Value> typed_value;
  // A key that is there is meant as it is, whatever it holds.
  if (!deepest_place(tree, given.key).rest.empty()) {
    setting.key = without_outer_spaces(given.key);
    if (!deepest_place(tree, setting.key).rest.empty()) typed_value = take_typed_value(setting);
  }
  if (setting.key.empty()) fail(ErrorCode::invalid_argument, "a metadata key cannot be empty");
  const Place place = deepest_place(tree, setting.key);
  if (place.rest.empty() && (!typed_value || holds_references(*place.value))) {
    replace_value(*place.value, setting);
    return {};
  }
  Value value = std::move(typed_value).value_or(setting.text);
  if (place.rest.empty()) {
    *place.value = std::move(value);
    return {};
  }
  if (!place.value->is_null() && place.value->get_if<Map>() == nullptr)
    fail(ErrorCode::invalid_argument, "cannot set {}: the metadata is not a map", quote(setting.key));
  const std::string hint = suggest_path(tree, setting.key);
  if (place.value == &tree && is_state_dict(tree)) {
    // As one of a state dict's own keys, it would make load_state_dict fail.
    attach(tree, {{typed(setting.key, added::attached), std::move(value)}});
  } else {
    place.value->set(place.rest, std::move(value));
  }
  return hint.empty() ? "" : text("the metadata had no key {}, so it is added{}", quote(setting.key), hint);
}

}  // namespace tensorctl
