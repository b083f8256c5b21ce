// Compares, prints and searches trees of values.
#include "tensorctl/value.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/fail.h"
#include "core/overloaded.h"

namespace tensorctl {
namespace {

bool same(const std::monostate& /*left*/, const std::monostate& /*right*/) { return true; }
bool same(bool left, bool right) { return left == right; }
bool same(std::int64_t left, std::int64_t right) { return left == right; }
bool same(double left, double right) {
  return std::bit_cast<std::uint64_t>(left) == std::bit_cast<std::uint64_t>(right);
}
bool same(const std::string& left, const std::string& right) { return left == right; }
bool same(const BigInteger& left, const BigInteger& right) { return left.decimal == right.decimal; }
bool same(const Blob& left, const Blob& right) { return left.bytes == right.bytes; }
bool same(const TensorRef& left, const TensorRef& right) { return left.name == right.name; }
bool same(const List& left, const List& right) { return left.items == right.items; }
bool same(const Tuple& left, const Tuple& right) { return left.items == right.items; }

bool same(const Map& left, const Map& right) {
  return std::equal(left.entries.begin(), left.entries.end(), right.entries.begin(), right.entries.end(),
                    [](const MapEntry& a, const MapEntry& b) { return a.key == b.key && a.value == b.value; });
}

bool same(const Object& left, const Object& right) {
  return left.class_name == right.class_name && left.arguments == right.arguments &&
         (left.state && right.state ? *left.state == *right.state : left.state == right.state);
}

std::string joined(const std::vector<Value>& items) {
  std::string result;
  for (const Value& item : items) result += (&item == items.data() ? "" : ", ") + to_string(item);
  return result;
}

using LeafVisitor = std::function<void(const std::string&, const Value&)>;

void walk_leaves(const Value& value, std::string& path, bool is_root, const LeafVisitor& visit) {
  const auto descend = [&](const std::string& step, const Value& child) {
    const std::size_t length = path.size();
    path += is_root ? step : "." + step;
    walk_leaves(child, path, false, visit);
    path.resize(length);
  };
  const auto* map = value.get_if<Map>();
  const auto* object = value.get_if<Object>();
  const std::vector<Value>* items = object != nullptr ? &object->arguments : value.find_items();
  const bool has_state = object != nullptr && object->state;
  const bool has_items = items != nullptr && !items->empty();
  if (map != nullptr && !map->entries.empty()) {
    for (const MapEntry& entry : map->entries) descend(key_text(entry.key), entry.value);
  } else if (!has_state && !has_items) {
    visit(path, value);
  }
  for (std::size_t index = 0; has_items && index < items->size(); ++index) {
    descend(std::to_string(index), (*items)[index]);
  }
  if (has_state) walk_leaves(*object->state, path, is_root, visit);
}

using DropTest = std::function<bool(const TensorRef&)>;

std::optional<Value> pruned(const Value& value, const DropTest& drop);

/// Returns false if there were items and all of them went.
bool prune_items(const std::vector<Value>& from, std::vector<Value>& to, const DropTest& drop) {
  bool any_left = from.empty();
  for (const Value& item : from) {
    std::optional<Value> rest = pruned(item, drop);
    any_left = any_left || rest.has_value();
    to.push_back(std::move(rest).value_or(Value()));
  }
  return any_left;
}

/// Nothing, where the value was made only of dropped references.
std::optional<Value> pruned(const Value& value, const DropTest& drop) {
  Value result;
  result.exact_type = value.exact_type;
  const bool any_left = std::visit(
      Overloaded{[&](const TensorRef& reference) { return !drop(result.data.emplace<TensorRef>(reference)); },
                 [&](const List& list) { return prune_items(list.items, result.data.emplace<List>().items, drop); },
                 [&](const Tuple& tuple) { return prune_items(tuple.items, result.data.emplace<Tuple>().items, drop); },
                 [&](const Map& map) {
                   std::vector<MapEntry>& entries = result.data.emplace<Map>().entries;
                   for (const MapEntry& entry : map.entries) {
                     if (std::optional<Value> rest = pruned(entry.value, drop))
                       entries.push_back({entry.key, std::move(*rest)});
                   }
                   return map.entries.empty() || !entries.empty();
                 },
                 [&](const Object& object) {
                   Object& rest = result.data.emplace<Object>();
                   rest.class_name = object.class_name;
                   prune_items(object.arguments, rest.arguments, drop);
                   if (object.state) rest.state = std::make_shared<Value>(pruned(*object.state, drop).value_or(Map{}));
                   return true;
                 },
                 [&](const auto& leaf) {
                   result.data = leaf;
                   return true;
                 }},
      value.data);
  if (!any_left) return std::nullopt;
  return result;
}

}  // namespace

Value::Value() = default;
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;
Value::Value(bool flag) : data(flag) {}
Value::Value(double number) : data(number) {}
Value::Value(const char* text) : data(std::string(text)) {}
Value::Value(std::string text) : data(std::move(text)) {}
Value::Value(BigInteger number) : data(std::move(number)) {}
Value::Value(Blob blob) : data(std::move(blob)) {}
Value::Value(List list) : data(std::move(list)) {}
Value::Value(Tuple tuple) : data(std::move(tuple)) {}
Value::Value(Map map) : data(std::move(map)) {}
Value::Value(TensorRef reference) : data(std::move(reference)) {}
Value::Value(Object object) : data(std::move(object)) {}

const std::vector<Value>* Value::find_items() const {
  if (const auto* list = get_if<List>()) return &list->items;
  if (const auto* tuple = get_if<Tuple>()) return &tuple->items;
  return nullptr;
}

const Value* Value::find(std::string_view key) const {
  const auto* map = get_if<Map>();
  if (map == nullptr) return nullptr;
  for (const MapEntry& entry : map->entries) {
    const auto* name = entry.key.get_if<std::string>();
    if (name != nullptr && *name == key) return &entry.value;
  }
  return nullptr;
}

void Value::set(std::string_view key, Value value) {
  if (is_null()) data = Map{};
  auto* map = std::get_if<Map>(&data);
  if (map == nullptr) fail(ErrorCode::invalid_argument, "cannot set {} on a value that is not a map", quote(key));
  if (const Value* existing = find(key)) {
    *const_cast<Value*>(existing) = std::move(value);
  } else {
    map->entries.push_back({std::string(key), std::move(value)});
  }
}

bool operator==(const Value& left, const Value& right) {
  if (left.data.index() != right.data.index() || left.exact_type != right.exact_type) return false;
  return std::visit([&]<class T>(const T& content) { return same(content, std::get<T>(right.data)); }, left.data);
}

std::string to_string(const Value& value) {
  return std::visit(
      Overloaded{[](std::monostate) { return std::string("null"); },
                 [](bool flag) { return std::string(flag ? "true" : "false"); },
                 [](std::int64_t number) { return std::to_string(number); },
                 [](const BigInteger& number) { return printable(number.decimal); },
                 [](double number) { return float_text(number); },
                 [](const std::string& content) { return text("\"{}\"", printable(content)); },
                 [](const Blob& blob) { return text("b\"{}\"", printable(blob.bytes)); },
                 [](const List& list) { return text("[{}]", joined(list.items)); },
                 [](const Tuple& tuple) { return text("({})", joined(tuple.items)); },
                 [](const TensorRef& reference) { return text("<tensor {}>", printable(reference.name)); },
                 [](const Map& map) {
                   std::string result;
                   for (const MapEntry& entry : map.entries) {
                     result +=
                         text("{}{}: {}", result.empty() ? "" : ", ", to_string(entry.key), to_string(entry.value));
                   }
                   return text("{{{}}}", result);
                 },
                 [](const Object& object) {
                   return text("{}({}){}", printable(object.class_name), joined(object.arguments),
                               object.state ? to_string(*object.state) : "");
                 }},
      value.data);
}

std::string key_text(const Value& key) {
  const auto* name = key.get_if<std::string>();
  return name != nullptr ? *name : to_string(key);
}

void for_each_leaf(const Value& tree, const LeafVisitor& visit) {
  std::string path;
  walk_leaves(tree, path, true, visit);
}

Value without_tensors(const Value& tree, const DropTest& drop) { return pruned(tree, drop).value_or(Value()); }

Value without_tensors(const Value& tree) {
  return without_tensors(tree, [](const TensorRef&) { return true; });
}

}  // namespace tensorctl
