// Encodes nodes, attributes and functions around the fields that were kept.
#include "formats/onnx/onnx_graph_writer.h"

#include <algorithm>

#include "containers/protobuf/wire_values.h"
#include "core/fail.h"

namespace tensorctl::onnx {
namespace {

GraphRole role_of(const Graph& graph, GraphRole otherwise) {
  return GraphResidue::of(graph).value_or(GraphResidue{otherwise}).role;
}

void collect_held_tensors(const Graph& graph, std::unordered_set<std::string>& held) {
  held.insert(graph.tensors.begin(), graph.tensors.end());
  for (const Graph& function : graph.functions) collect_held_tensors(function, held);
  for (const Node& node : graph.nodes) {
    for (const Attribute& attribute : node.attributes) {
      for_each_leaf(attribute.value, [&](const std::string& /*path*/, const Value& leaf) {
        if (const auto* reference = leaf.get_if<TensorRef>()) held.insert(reference->name);
      });
      for (const Graph& nested : attribute.graphs) collect_held_tensors(nested, held);
    }
  }
}

/// The kept fields of a graph, with the types of its inputs and outputs set apart by name.
struct KeptGraph {
  explicit KeptGraph(std::string_view kept) {
    WireFile file(kept);
    for (ByteRange rest = file.whole(); const auto field = file.next(rest);) {
      if (field->number != graph_proto::input && field->number != graph_proto::output) {
        others += file.verbatim(*field);
        continue;
      }
      (field->number == graph_proto::input ? inputs : outputs)
          .try_emplace(file.find_string(field->message(), value_info_proto::name), file.string(*field));
    }
  }

  void add(std::uint32_t field, const std::string& name, WireBuilder& message) const {
    const auto& known = field == graph_proto::input ? inputs : outputs;
    const auto found = known.find(name);
    message.bytes(field,
                  found != known.end() ? found->second : WireBuilder().bytes(value_info_proto::name, name).take());
  }

  std::unordered_map<std::string, std::string> inputs;
  std::unordered_map<std::string, std::string> outputs;
  std::string others;
};

}  // namespace

GraphWriter::GraphWriter(const Checkpoint& checkpoint, TensorWriter& tensors)
    : checkpoint_(checkpoint), tensors_(tensors) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    const std::optional<TensorResidue> residue = TensorResidue::of(tensor);
    if (!residue) continue;
    if (residue->loaded_name != tensor.name) renamed_[residue->loaded_name] = tensor.name;
    if (!residue->shadowed_name.empty()) restored_[tensor.name] = residue->shadowed_name;
  }
  // Names may repeat only in the very graphs that they came from. The unique ones are always safe.
  if (!renamed_.empty() || !checkpoint.graph) restored_.clear();
}

const std::string& GraphWriter::edge(const std::string& name) const {
  const auto found = restored_.find(name);
  return found == restored_.end() ? name : found->second;
}

Renamer GraphWriter::kept_name_renamer() const {
  return [this](const std::string& name) {
    const auto found = renamed_.find(name);
    return found == renamed_.end() ? edge(name) : found->second;
  };
}

std::string GraphWriter::kept_of(const Graph& graph, GraphRole role) const {
  const std::string kept = GraphResidue::of(graph).value_or(GraphResidue()).kept;
  return renamed_.empty() && restored_.empty() ? kept : with_renamed_values(kept, role, kept_name_renamer());
}

WireBuilder GraphWriter::main_graph(const Graph& graph) {
  std::unordered_set<std::string> held;
  collect_held_tensors(graph, held);
  std::vector<std::string> initializers = graph.tensors;
  for (const Tensor& tensor : checkpoint_.tensors()) {
    if (!held.contains(tensor.name)) initializers.push_back(tensor.name);
  }
  return graph_message(graph, initializers);
}

WireBuilder GraphWriter::graph_message(const Graph& graph, const std::vector<std::string>& initializers) {
  const KeptGraph kept(kept_of(graph, GraphRole::graph));
  WireBuilder message(kept.others);
  const auto add_initializers = [&](std::uint32_t field) {
    for (const std::string& name : initializers) {
      const Tensor& tensor = checkpoint_.at(name);
      if (is_written_sparse(tensor) != (field == graph_proto::sparse_initializer)) continue;
      message.message(field, tensors_.message(tensor, edge(name)));
    }
  };
  for (const Node& node : graph.nodes) message.message(graph_proto::node, node_message(node));
  message.bytes_unless_empty(graph_proto::name, graph.name);
  add_initializers(graph_proto::initializer);
  for (const std::string& name : graph.inputs) kept.add(graph_proto::input, edge(name), message);
  for (const std::string& name : graph.outputs) kept.add(graph_proto::output, edge(name), message);
  add_initializers(graph_proto::sparse_initializer);
  return message;
}

void GraphWriter::add_definitions(const Graph& graph, GraphRole role, WireBuilder& model) {
  for (const Graph& definition : graph.functions) {
    if ((role_of(definition, GraphRole::function) == GraphRole::training) != (role == GraphRole::training)) continue;
    if (role == GraphRole::training) {
      model.message(model_proto::training_info, training_message(definition));
    } else {
      model.message(model_proto::functions, function_message(definition));
    }
  }
}

WireBuilder GraphWriter::function_message(const Graph& function) {
  WireBuilder message(kept_of(function, GraphRole::function));
  message.bytes_unless_empty(function_proto::name, function.name);
  for (const std::string& name : function.inputs) message.bytes(function_proto::input, edge(name));
  for (const std::string& name : function.outputs) message.bytes(function_proto::output, edge(name));
  for (const Node& node : function.nodes) message.message(function_proto::node, node_message(node));
  for (const Graph& defaults : function.functions) {
    for (const Node& node : defaults.nodes) {
      for (const Attribute& attribute : node.attributes) {
        message.message(function_proto::attribute_proto, attribute_message(attribute));
      }
    }
  }
  return message;
}

WireBuilder GraphWriter::training_message(const Graph& training) {
  WireBuilder message(kept_of(training, GraphRole::training));
  for (const Graph& graph : training.functions) {
    const bool initializes = role_of(graph, GraphRole::algorithm) == GraphRole::initialization;
    message.message(initializes ? training_info_proto::initialization : training_info_proto::algorithm,
                    graph_message(graph, graph.tensors));
  }
  return message;
}

WireBuilder GraphWriter::node_message(const Node& node) {
  const std::string_view kept = kept_fields(node.residue);
  WireBuilder message(renamed_.empty() && restored_.empty() ? std::string(kept)
                                                            : with_renamed_node_values(kept, kept_name_renamer()));
  for (const std::string& name : node.inputs) message.bytes(node_proto::input, edge(name));
  for (const std::string& name : node.outputs) message.bytes(node_proto::output, edge(name));
  message.bytes_unless_empty(node_proto::name, node.name).bytes_unless_empty(node_proto::op_type, node.op);
  for (const Attribute& attribute : node.attributes)
    message.message(node_proto::attribute, attribute_message(attribute));
  message.bytes_unless_empty(node_proto::domain, node.domain);
  return message;
}

const AttributeKind& GraphWriter::kind_of(const Value& item, const Attribute& attribute) const {
  std::uint32_t field = 0;
  if (item.get_if<double>() != nullptr) field = attribute_proto::f;
  if (item.get_if<std::int64_t>() != nullptr) field = attribute_proto::i;
  if (find_bytes(item) != nullptr)
    field = item.exact_type == type_proto_type ? attribute_proto::tp : attribute_proto::s;
  if (const auto* reference = item.get_if<TensorRef>()) {
    field = is_written_sparse(checkpoint_.at(reference->name)) ? attribute_proto::sparse_tensor : attribute_proto::t;
  }
  if (field == 0) {
    fail(ErrorCode::unsupported, "ONNX cannot hold {} in the attribute {}", printable(to_string(item), 40),
         quote(attribute.name));
  }
  return *find_attribute_kind(field);
}

void GraphWriter::add_item(const Value& item, std::uint32_t field, WireBuilder& message) {
  if (const auto* number = item.get_if<double>()) {
    message.float32(field, f32_of(*number));
  } else if (const auto* integer = item.get_if<std::int64_t>()) {
    message.integer(field, *integer);
  } else if (const auto* reference = item.get_if<TensorRef>()) {
    const Tensor& tensor = checkpoint_.at(reference->name);
    const bool is_named = TensorResidue::of(tensor).value_or(TensorResidue()).is_named;
    message.message(field, tensors_.message(tensor, is_named ? tensor.name : ""));
  } else {
    message.bytes(field, *find_bytes(item));
  }
}

WireBuilder GraphWriter::attribute_message(const Attribute& attribute) {
  const std::string_view kept = kept_fields(attribute.residue);
  WireBuilder message(kept);
  message.bytes_unless_empty(attribute_proto::name, attribute.name);
  if (attribute.value.exact_type == reference_type && find_bytes(attribute.value) != nullptr) {
    message.bytes(attribute_proto::ref_attr_name, *find_bytes(attribute.value));
    return message;
  }

  WireFile kept_file(kept);
  const std::int64_t kept_type = kept_file.find_int64(kept_file.whole(), attribute_proto::type);
  const std::vector<Value>* list = attribute.value.find_items();
  const AttributeKind* kind = attribute.graphs.empty() ? nullptr : find_attribute_kind(attribute_proto::g);
  const bool is_list = kind != nullptr ? attribute.graphs.size() > 1 || kept_type == kind->list_type : list != nullptr;
  for (const Graph& graph : attribute.graphs) {
    message.message(is_list ? attribute_proto::graphs : attribute_proto::g, graph_message(graph, graph.tensors));
  }
  const std::span<const Value> items =
      list != nullptr ? *list : std::span(&attribute.value, attribute.value.is_null() ? 0 : 1);
  for (const Value& item : items) {
    const AttributeKind* previous = std::exchange(kind, &kind_of(item, attribute));
    if (previous != nullptr && previous != kind) {
      fail(ErrorCode::unsupported, "ONNX cannot hold the mixed values of the attribute {}", quote(attribute.name));
    }
    add_item(item, is_list ? kind->list_field : kind->field, message);
  }

  const bool had_no_type = kept_type == 0 && attribute.residue.format == format_name;
  if (kind != nullptr && !had_no_type) {
    const std::int64_t type = is_list ? kind->list_type : kind->type;
    if (type != kept_type) message.integer(attribute_proto::type, type);
  }
  return message;
}

}  // namespace tensorctl::onnx
