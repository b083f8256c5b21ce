// Metadata and the graph. Each handle is the address of the C++ object.
#include "c_api/boundary.h"

namespace tensorctl::c_api {
namespace {

using Names = std::vector<std::string>;

/// A null handle reads as an empty object.
template <class Model, class Handle>
const Model& model_or_empty(const Handle* handle) {
  static const Model empty{};
  return handle == nullptr ? empty : *reinterpret_cast<const Model*>(handle);
}

const Value& model(const tensorctl_value* handle) { return model_or_empty<Value>(handle); }
const Graph& model(const tensorctl_graph* handle) { return model_or_empty<Graph>(handle); }
const Node& model(const tensorctl_node* handle) { return model_or_empty<Node>(handle); }
const Attribute& model(const tensorctl_attribute* handle) { return model_or_empty<Attribute>(handle); }
const Names& model(const tensorctl_names* handle) { return model_or_empty<Names>(handle); }

const tensorctl_value* handle(const Value* value) { return reinterpret_cast<const tensorctl_value*>(value); }
const tensorctl_graph* handle(const Graph* graph) { return reinterpret_cast<const tensorctl_graph*>(graph); }
const tensorctl_node* handle(const Node* node) { return reinterpret_cast<const tensorctl_node*>(node); }
const tensorctl_names* handle(const Names* names) { return reinterpret_cast<const tensorctl_names*>(names); }
const tensorctl_attribute* handle(const Attribute* attribute) {
  return reinterpret_cast<const tensorctl_attribute*>(attribute);
}

template <class T>
auto handle_at(const std::vector<T>& items, std::size_t index) {
  return handle(index < items.size() ? &items[index] : nullptr);
}

template <class T>
bool take_scalar(const tensorctl_value* value, T* result) {
  const T* found = model(value).get_if<T>();
  if (found != nullptr && result != nullptr) *result = *found;
  return found != nullptr;
}

const std::vector<Value>* find_children(const Value& value) {
  const auto* object = value.get_if<Object>();
  return object != nullptr ? &object->arguments : value.find_items();
}

const MapEntry* find_map_entry(const Value& value, std::size_t index) {
  const auto* map = value.get_if<Map>();
  return map != nullptr && index < map->entries.size() ? &map->entries[index] : nullptr;
}

}  // namespace
}  // namespace tensorctl::c_api

using namespace tensorctl;
using namespace tensorctl::c_api;

const tensorctl_value* tensorctl_metadata(const tensorctl_reader* reader) {
  return reader == nullptr ? nullptr : handle(&reader->reader.checkpoint().metadata);
}

tensorctl_value_kind tensorctl_value_kind_of(const tensorctl_value* value) {
  // The kinds are numbered in the order of the variant.
  static_assert(std::is_same_v<Value::Data, std::variant<std::monostate, bool, std::int64_t, BigInteger, double,
                                                         std::string, Blob, List, Tuple, Map, TensorRef, Object>>);
  return static_cast<tensorctl_value_kind>(model(value).data.index());
}

bool tensorctl_value_bool(const tensorctl_value* value, bool* result) { return take_scalar(value, result); }
bool tensorctl_value_integer(const tensorctl_value* value, int64_t* result) { return take_scalar(value, result); }
bool tensorctl_value_float(const tensorctl_value* value, double* result) { return take_scalar(value, result); }

tensorctl_string tensorctl_value_string(const tensorctl_value* value) {
  const Value& content = model(value);
  if (const auto* string = content.get_if<std::string>()) return to_c(*string);
  if (const auto* blob = content.get_if<Blob>()) return to_c(blob->bytes);
  if (const auto* number = content.get_if<BigInteger>()) return to_c(number->decimal);
  if (const auto* reference = content.get_if<TensorRef>()) return to_c(reference->name);
  if (const auto* object = content.get_if<Object>()) return to_c(object->class_name);
  return {"", 0};
}

size_t tensorctl_value_count(const tensorctl_value* value) {
  if (const auto* map = model(value).get_if<Map>()) return map->entries.size();
  const std::vector<Value>* children = find_children(model(value));
  return children == nullptr ? 0 : children->size();
}

const tensorctl_value* tensorctl_value_at(const tensorctl_value* value, size_t index) {
  if (const MapEntry* entry = find_map_entry(model(value), index)) return handle(&entry->value);
  const std::vector<Value>* children = find_children(model(value));
  return children == nullptr ? nullptr : handle_at(*children, index);
}

const tensorctl_value* tensorctl_value_key_at(const tensorctl_value* map, size_t index) {
  const MapEntry* entry = find_map_entry(model(map), index);
  return entry == nullptr ? nullptr : handle(&entry->key);
}

const tensorctl_value* tensorctl_value_find(const tensorctl_value* map, const char* key) {
  return key == nullptr ? nullptr : handle(model(map).find(key));
}

const tensorctl_value* tensorctl_value_state(const tensorctl_value* object) {
  const auto* content = model(object).get_if<Object>();
  return content == nullptr ? nullptr : handle(content->state.get());
}

size_t tensorctl_names_count(const tensorctl_names* names) { return model(names).size(); }

tensorctl_string tensorctl_names_at(const tensorctl_names* names, size_t index) {
  return index < model(names).size() ? to_c(model(names)[index]) : tensorctl_string{"", 0};
}

const tensorctl_graph* tensorctl_main_graph(const tensorctl_reader* reader) {
  if (reader == nullptr) return nullptr;
  const std::optional<Graph>& graph = reader->reader.checkpoint().graph;
  return graph ? handle(&*graph) : nullptr;
}

tensorctl_string tensorctl_graph_name(const tensorctl_graph* graph) { return to_c(model(graph).name); }
const tensorctl_names* tensorctl_graph_inputs(const tensorctl_graph* graph) { return handle(&model(graph).inputs); }
const tensorctl_names* tensorctl_graph_outputs(const tensorctl_graph* graph) { return handle(&model(graph).outputs); }
const tensorctl_names* tensorctl_graph_tensors(const tensorctl_graph* graph) { return handle(&model(graph).tensors); }
size_t tensorctl_graph_node_count(const tensorctl_graph* graph) { return model(graph).nodes.size(); }
size_t tensorctl_graph_function_count(const tensorctl_graph* graph) { return model(graph).functions.size(); }

const tensorctl_node* tensorctl_graph_node_at(const tensorctl_graph* graph, size_t index) {
  return handle_at(model(graph).nodes, index);
}

const tensorctl_graph* tensorctl_graph_function_at(const tensorctl_graph* graph, size_t index) {
  return handle_at(model(graph).functions, index);
}

tensorctl_string tensorctl_node_op(const tensorctl_node* node) { return to_c(model(node).op); }
tensorctl_string tensorctl_node_name(const tensorctl_node* node) { return to_c(model(node).name); }
tensorctl_string tensorctl_node_domain(const tensorctl_node* node) { return to_c(model(node).domain); }
const tensorctl_names* tensorctl_node_inputs(const tensorctl_node* node) { return handle(&model(node).inputs); }
const tensorctl_names* tensorctl_node_outputs(const tensorctl_node* node) { return handle(&model(node).outputs); }
size_t tensorctl_node_attribute_count(const tensorctl_node* node) { return model(node).attributes.size(); }

const tensorctl_attribute* tensorctl_node_attribute_at(const tensorctl_node* node, size_t index) {
  return handle_at(model(node).attributes, index);
}

tensorctl_string tensorctl_attribute_name(const tensorctl_attribute* attribute) { return to_c(model(attribute).name); }
size_t tensorctl_attribute_graph_count(const tensorctl_attribute* attribute) { return model(attribute).graphs.size(); }

const tensorctl_value* tensorctl_attribute_value(const tensorctl_attribute* attribute) {
  return attribute == nullptr ? nullptr : handle(&model(attribute).value);
}

const tensorctl_graph* tensorctl_attribute_graph_at(const tensorctl_attribute* attribute, size_t index) {
  return handle_at(model(attribute).graphs, index);
}
