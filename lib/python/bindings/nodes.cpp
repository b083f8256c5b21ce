// Metadata trees to and from plain Python objects.
#include "python/bindings/bindings.h"

namespace tensorctl::python {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

nb::list nodes_of(const std::vector<Value>& values) {
  nb::list nodes;
  for (const Value& value : values) nodes.append(to_node(value));
  return nodes;
}

std::vector<Value> values_of(nb::handle nodes) {
  std::vector<Value> values;
  values.reserve(nb::len(nodes));
  for (const nb::handle node : nodes) values.push_back(from_node(node));
  return values;
}

Value scalar_of(nb::handle node) {
  if (node.is_none()) return {};
  if (nb::isinstance<nb::bool_>(node)) return nb::cast<bool>(node);
  if (nb::isinstance<nb::int_>(node)) return nb::cast<std::int64_t>(node);
  if (nb::isinstance<nb::float_>(node)) return nb::cast<double>(node);
  if (nb::isinstance<nb::str>(node)) return nb::cast<std::string>(node);
  const auto bytes = nb::cast<nb::bytes>(node);
  return Blob{std::string(bytes.c_str(), bytes.size())};
}

Value tagged_value_of(const std::string& kind, const nb::object& content) {
  if (kind == "scalar") return scalar_of(content);
  if (kind == "integer") return BigInteger{nb::cast<std::string>(content)};
  if (kind == "tensor") return TensorRef{nb::cast<std::string>(content)};
  if (kind == "list") return List{values_of(content)};
  if (kind == "tuple") return Tuple{values_of(content)};
  if (kind == "object") {
    Value state = from_node(content[2]);
    return Object{nb::cast<std::string>(content[0]), values_of(content[1]),
                  state.is_null() ? nullptr : std::make_shared<Value>(std::move(state))};
  }
  Map map;
  for (const nb::handle entry : content) map.entries.push_back({from_node(entry[0]), from_node(entry[1])});
  return map;
}

}  // namespace

nb::object to_node(const Value& value) {
  const auto tagged = [&](const char* kind, const auto& content) -> nb::object {
    return nb::make_tuple(kind, value.exact_type, content);
  };
  const auto scalar = [&](const nb::object& content) {
    return value.exact_type.empty() ? content : tagged("scalar", content);
  };
  return std::visit(
      Overloaded{[&](std::monostate) { return scalar(nb::none()); },
                 [&](const Blob& blob) { return scalar(nb::bytes(blob.bytes.data(), blob.bytes.size())); },
                 [&](const BigInteger& number) { return tagged("integer", number.decimal); },
                 [&](const TensorRef& reference) { return tagged("tensor", reference.name); },
                 [&](const List& list) { return tagged("list", nodes_of(list.items)); },
                 [&](const Tuple& tuple) { return tagged("tuple", nodes_of(tuple.items)); },
                 [&](const Map& map) {
                   nb::list entries;
                   for (const auto& [key, item] : map.entries)
                     entries.append(nb::make_tuple(to_node(key), to_node(item)));
                   return tagged("map", entries);
                 },
                 [&](const Object& object) {
                   return tagged("object", nb::make_tuple(object.class_name, nodes_of(object.arguments),
                                                          object.state ? to_node(*object.state) : nb::none()));
                 },
                 [&](const auto& plain) { return scalar(nb::cast(plain)); }},
      value.data);
}

Value from_node(nb::handle node) {
  if (!nb::isinstance<nb::tuple>(node)) return scalar_of(node);
  Value value = tagged_value_of(nb::cast<std::string>(node[0]), node[2]);
  value.exact_type = nb::cast<std::string>(node[1]);
  return value;
}

}  // namespace tensorctl::python
