// Decodes nodes, attributes and functions, and keeps the other fields as they are.
#include "formats/onnx/onnx_graph_reader.h"

#include <algorithm>

#include "containers/protobuf/wire_values.h"
#include "core/fail.h"
#include "formats/onnx/onnx_schema.h"

namespace tensorctl::onnx {
namespace {

/// Outputs are unique in a graph, while nodes need no name. An omitted output is an empty name.
const std::string& identity_of(const Node& node) {
  const auto output =
      std::find_if(node.outputs.begin(), node.outputs.end(), [](const std::string& name) { return !name.empty(); });
  return output == node.outputs.end() ? node.name : *output;
}

}  // namespace

bool GraphReader::Scope::has_new_names() const {
  return !new_names.empty() || (outer != nullptr && outer->has_new_names());
}

std::string GraphReader::Scope::resolve(const std::string& name) const {
  if (const auto found = new_names.find(name); found != new_names.end()) return found->second;
  return outer == nullptr ? name : outer->resolve(name);
}

std::string GraphReader::edge(const WireField& field, const Scope& scope) {
  file_.count_value();
  return scope.resolve(file_.string(field));
}

Graph GraphReader::main_graph(ByteRange message) { return graph(message, GraphRole::graph, {}); }

Graph GraphReader::graph(ByteRange message, GraphRole role, const Scope& outer) {
  Scope scope{&outer, outer.depth + 1};
  file_.check_depth(scope.depth);
  file_.count_value();
  Graph result;
  // Initializers come first, so that those of outer graphs keep their names.
  for (ByteRange rest = message; const auto field = file_.next(rest);) {
    const bool is_sparse = field->number == graph_proto::sparse_initializer;
    if (!is_sparse && field->number != graph_proto::initializer) continue;
    const Tensor& tensor = tensors_.add_initializer(field->message(), is_sparse);
    result.tensors.push_back(tensor.name);
    if (tensor.original_name) scope.new_names[*tensor.original_name] = tensor.name;
  }

  GraphResidue residue{role};
  std::vector<NestedGraph> nested;
  for (ByteRange rest = message; const auto field = file_.next(rest);) {
    switch (field->number) {
      case graph_proto::initializer:
      case graph_proto::sparse_initializer: break;
      case graph_proto::node: add_node(field->message(), scope, result, nested); break;
      case graph_proto::name: file_.take_or_keep(*field, result.name, residue.kept); break;
      case graph_proto::input:
      case graph_proto::output:
        file_.count_value();
        (field->number == graph_proto::input ? result.inputs : result.outputs)
            .push_back(scope.resolve(file_.find_string(field->message(), value_info_proto::name)));
        [[fallthrough]];
      default: residue.kept += file_.verbatim(*field);
    }
  }
  add_nested_graphs(std::move(nested), scope, result);
  if (scope.has_new_names()) {
    residue.kept =
        with_renamed_values(residue.kept, role, [&](const std::string& name) { return scope.resolve(name); });
  }
  result.residue = residue.encode();
  return result;
}

void GraphReader::add_nested_graphs(std::vector<NestedGraph> nested, const Scope& scope, Graph& graph) {
  // Sibling graphs reuse names. Which of them gets a suffix must not depend on the order of the nodes.
  const auto place = [&](const NestedGraph& each) {
    const Node& node = graph.nodes[each.node];
    return std::tie(identity_of(node), node.attributes[each.attribute].name);
  };
  std::stable_sort(nested.begin(), nested.end(),
                   [&](const NestedGraph& left, const NestedGraph& right) { return place(left) < place(right); });
  for (const auto& [node, attribute, message] : nested) {
    graph.nodes[node].attributes[attribute].graphs.push_back(this->graph(message, GraphRole::graph, scope));
  }
}

void GraphReader::add_node(ByteRange message, const Scope& scope, Graph& graph, std::vector<NestedGraph>& nested) {
  file_.count_value();
  Node& node = graph.nodes.emplace_back();
  std::string kept;
  std::vector<ByteRange> attributes;
  while (const auto field = file_.next(message)) {
    switch (field->number) {
      case node_proto::input: node.inputs.push_back(edge(*field, scope)); break;
      case node_proto::output: node.outputs.push_back(edge(*field, scope)); break;
      case node_proto::name: file_.take_or_keep(*field, node.name, kept); break;
      case node_proto::op_type: file_.take_or_keep(*field, node.op, kept); break;
      case node_proto::domain: file_.take_or_keep(*field, node.domain, kept); break;
      case node_proto::attribute:
        file_.count_value();
        attributes.push_back(field->message());
        break;
      default: kept += file_.verbatim(*field);
    }
  }
  if (!kept.empty() && scope.has_new_names()) {
    kept = with_renamed_node_values(kept, [&](const std::string& name) { return scope.resolve(name); });
  }
  if (!kept.empty()) node.residue = onnx_residue(std::move(kept));
  for (const ByteRange attribute : attributes) add_attribute(attribute, identity_of(node), graph, nested);
}

void GraphReader::add_attribute(ByteRange message, const std::string& owner, Graph& graph,
                                std::vector<NestedGraph>& nested) {
  Node& node = graph.nodes.back();
  Attribute& attribute = node.attributes.emplace_back();
  attribute.name = file_.find_string(message, attribute_proto::name);
  const std::int64_t type = file_.find_int64(message, attribute_proto::type);
  const auto* declared = std::find_if(attribute_kinds.begin(), attribute_kinds.end(), [&](const AttributeKind& kind) {
    return kind.type == type || kind.list_type == type;
  });
  // The field that holds the value. Any other is only carried along.
  std::uint32_t value_field = 0;
  if (declared != attribute_kinds.end()) value_field = declared->type == type ? declared->field : declared->list_field;

  std::string kept;
  std::vector<Value> items;
  const auto tensor_name = [&] {
    if (node.op == "Constant" && items.empty()) return owner;
    const bool is_list = value_field == attribute_proto::tensors || value_field == attribute_proto::sparse_tensors;
    return is_list ? text("{}.{}.{}", owner, attribute.name, items.size()) : text("{}.{}", owner, attribute.name);
  };
  while (const auto field = file_.next(message)) {
    const AttributeKind* kind = find_attribute_kind(field->number);
    if (kind != nullptr && value_field == 0) value_field = field->number;
    if (field->number == attribute_proto::ref_attr_name && field->message().size() != 0) {
      attribute.value = typed(file_.string(*field), reference_type);
    } else if (kind == nullptr || field->number != value_field) {
      if (field->number != attribute_proto::name || attribute.name.empty()) kept += file_.verbatim(*field);
    } else if (kind->field == attribute_proto::f) {
      file_.each_number(*field, WireType::fixed32,
                        [&](const WireField& each) { items.push_back(f32_value(each.float32())); });
    } else if (kind->field == attribute_proto::i) {
      file_.each_number(*field, WireType::varint, [&](const WireField& each) { items.emplace_back(each.int64()); });
    } else {
      file_.count_value();
      switch (kind->field) {
        case attribute_proto::s: items.push_back(text_or_blob(file_.string(*field))); break;
        case attribute_proto::tp: items.push_back(typed(Blob{file_.string(*field)}, type_proto_type)); break;
        case attribute_proto::g:
          nested.push_back({graph.nodes.size() - 1, node.attributes.size() - 1, field->message()});
          break;
        default:
          items.emplace_back(TensorRef{
              tensors_.add_constant(field->message(), kind->field != attribute_proto::t, tensor_name()).name});
      }
    }
  }

  const AttributeKind* kind = find_attribute_kind(value_field);
  if (kind != nullptr && kind->field != attribute_proto::g && attribute.value.is_null()) {
    if (value_field == kind->list_field) {
      attribute.value = List{std::move(items)};
    } else if (!items.empty()) {
      attribute.value = std::move(items.back());
    }
  }
  attribute.residue = onnx_residue(std::move(kept));
}

Graph GraphReader::function(ByteRange message) {
  file_.count_value();
  const Scope scope{.depth = 1};
  Graph result;
  GraphResidue residue{GraphRole::function};
  std::vector<NestedGraph> nested;
  Graph defaults{
      .name = "defaults", .nodes = {{.op = "Defaults"}}, .residue = GraphResidue{GraphRole::defaults}.encode()};
  std::vector<NestedGraph> nested_in_defaults;
  while (const auto field = file_.next(message)) {
    switch (field->number) {
      case function_proto::name: file_.take_or_keep(*field, result.name, residue.kept); break;
      case function_proto::input: result.inputs.push_back(edge(*field, scope)); break;
      case function_proto::output: result.outputs.push_back(edge(*field, scope)); break;
      case function_proto::node: add_node(field->message(), scope, result, nested); break;
      case function_proto::attribute_proto:
        file_.count_value();
        add_attribute(field->message(), result.name, defaults, nested_in_defaults);
        break;
      default: residue.kept += file_.verbatim(*field);
    }
  }
  add_nested_graphs(std::move(nested), scope, result);
  add_nested_graphs(std::move(nested_in_defaults), scope, defaults);
  if (!defaults.nodes.front().attributes.empty()) result.functions.push_back(std::move(defaults));
  result.residue = residue.encode();
  return result;
}

Graph GraphReader::training(ByteRange message) {
  file_.count_value();
  Graph result{.name = "training_info"};
  GraphResidue residue{GraphRole::training};
  while (const auto field = file_.next(message)) {
    if (field->number == training_info_proto::initialization) {
      result.functions.push_back(graph(field->message(), GraphRole::initialization, {}));
    } else if (field->number == training_info_proto::algorithm) {
      result.functions.push_back(graph(field->message(), GraphRole::algorithm, {}));
    } else {
      residue.kept += file_.verbatim(*field);
    }
  }
  result.residue = residue.encode();
  return result;
}

}  // namespace tensorctl::onnx
