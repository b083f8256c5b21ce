// Decodes nodes, attributes and the library of functions.
#include "formats/tensorflow/graph_def.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "containers/protobuf/wire_count.h"
#include "core/checked.h"
#include "core/values/typed_values.h"
#include "formats/tensorflow/constants.h"
#include "formats/tensorflow/tensorflow_schema.h"
#include "numeric/numbers.h"
#include "tensorctl/content.h"

namespace tensorctl::tensorflow {
namespace {

/// Axes, shapes, scalars, and the lists of names that savers use.
bool is_small(const Tensor& tensor) {
  if (tensor.dtype == DType::string) return tensor.byte_size() <= 1 << 20;
  return tensor.element_count() <= 16 && decodes_to_f64(tensor.dtype);
}

Value shape_value(const Shape& shape) { return List{{shape.begin(), shape.end()}}; }

Value small_constant_value(const Tensor& tensor, WireFile& file) {
  List values;
  if (tensor.dtype == DType::string) {
    for (std::string& string : read_strings(tensor)) values.items.push_back(text_or_blob(std::move(string)));
  } else if (tensor.element_count() != 0) {
    std::vector<std::byte> bytes(tensor.byte_size());
    read_into(tensor, bytes);
    std::vector<double> reals(tensor.element_count());
    decode_f64(tensor.dtype, bytes.data(), reals);
    for (std::size_t index = 0; index < reals.size(); ++index) {
      file.count_value();
      if (!is_integer(tensor.dtype)) {
        values.items.emplace_back(reals[index]);
      } else if (const WideInteger integer = integer_at(info(tensor.dtype), bytes.data(), index); integer < 0) {
        values.items.emplace_back(static_cast<std::int64_t>(integer));
      } else {
        values.items.emplace_back(static_cast<std::uint64_t>(integer));
      }
    }
  }
  Value value = tensor.shape.empty() ? std::move(values.items.front()) : Value(std::move(values));
  return typed(std::move(value), text("{} {}", to_string(tensor.dtype), shape_text(tensor.shape)));
}

/// A node does not list its outputs, so those beyond the first are known only where something uses them.
void add_used_outputs(Graph& graph) {
  std::unordered_map<std::string, std::set<std::string>> used;
  const auto notice = [&](const std::string& edge) {
    if (const std::size_t colon = edge.find(':'); colon != std::string::npos) used[edge.substr(0, colon)].insert(edge);
  };
  for (const Node& node : graph.nodes) std::for_each(node.inputs.begin(), node.inputs.end(), notice);
  std::for_each(graph.outputs.begin(), graph.outputs.end(), notice);
  for (Node& node : graph.nodes) {
    const auto edges = used.extract(node.name);
    if (edges) node.outputs.insert(node.outputs.end(), edges.mapped().begin(), edges.mapped().end());
  }
}

class GraphDefReader {
 public:
  GraphDefReader(WireFile& file, Checkpoint& checkpoint) : file_(file), checkpoint_(checkpoint) {}

  Graph graph(ByteRange message, ListedConstants listed) {
    Graph result;
    std::vector<ByteRange> libraries;
    while (const auto field = file_.next(message)) {
      if (field->number == graph_def::library) libraries.push_back(field->message());
      if (field->number != graph_def::node) continue;
      const Node& added = result.nodes.emplace_back(node(field->message(), nullptr, listed));
      if (added.op == "Placeholder") result.inputs.push_back(added.name);
    }
    std::sort(result.inputs.begin(), result.inputs.end());
    add_used_outputs(result);
    for (ByteRange library : libraries) {
      while (const auto field = file_.next(library)) {
        if (field->number == function_def_library::function) result.functions.push_back(function(field->message()));
      }
    }
    return result;
  }

 private:
  /// Where a value is, for naming the tensors in it.
  struct Place {
    std::string tensor_name;
    bool lists_small_constants = false;
    std::uint64_t depth = 0;
  };

  Graph function(ByteRange message) {
    file_.count_value();
    Graph result;
    const std::optional<WireField> signature = file_.find(message, function_def::signature);
    for (ByteRange rest = signature ? signature->message() : ByteRange(); const auto field = file_.next(rest);) {
      file_.count_value();
      if (field->number == op_def::name) result.name = file_.string(*field);
      if (field->number == op_def::input_arg)
        result.inputs.push_back(file_.find_string(field->message(), arg_def::name));
      if (field->number == op_def::output_arg)
        result.outputs.push_back(file_.find_string(field->message(), arg_def::name));
    }
    std::map<std::string, std::string> returned;
    while (const auto field = file_.next(message)) {
      if (field->number == function_def::node_def)
        result.nodes.push_back(node(field->message(), &result, ListedConstants::large));
      if (field->number != function_def::ret) continue;
      file_.count_value();
      returned[file_.find_string(field->message(), map_entry::key)] =
          file_.find_string(field->message(), map_entry::value);
    }
    for (std::string& output : result.outputs) {
      if (const auto found = returned.find(output); found != returned.end()) output = found->second;
    }
    add_used_outputs(result);
    return result;
  }

  Node node(ByteRange message, const Graph* function, ListedConstants listed) {
    file_.count_value();
    Node result;
    std::map<std::string, ByteRange> attributes;
    while (const auto field = file_.next(message)) {
      file_.count_value();
      if (field->number == node_def::name) result.name = file_.string(*field);
      if (field->number == node_def::op) result.op = file_.string(*field);
      if (field->number == node_def::input)
        result.inputs.push_back(function == nullptr ? edge_name(file_.string(*field)) : file_.string(*field));
      if (field->number == node_def::device)
        result.attributes.push_back({"_device", text_or_blob(file_.string(*field))});
      if (field->number == node_def::attr) add_entry(field->message(), attributes);
    }
    result.outputs = {result.name};
    // Control edges come last, and in no particular order.
    const auto is_control = [](const std::string& input) { return input.starts_with('^'); };
    std::sort(std::find_if_not(result.inputs.rbegin(), result.inputs.rend(), is_control).base(), result.inputs.end());

    const std::string path = function == nullptr ? result.name : function->name + "/" + result.name;
    for (const auto& [name, range] : attributes) {
      const bool is_constant = name == "value" && (result.op == "Const" || result.op == "HostConst");
      file_.count_bytes(path.size());
      const Place place{is_constant ? path : text("{}.{}", path, name), is_constant && listed == ListedConstants::all};
      result.attributes.push_back({name, value(range, place)});
    }
    return result;
  }

  void add_entry(ByteRange entry, std::map<std::string, ByteRange>& attributes) {
    const std::optional<WireField> value = file_.find(entry, map_entry::value);
    attributes[file_.find_string(entry, map_entry::key)] = value ? value->message() : ByteRange();
  }

  Value value(ByteRange message, const Place& place) {
    std::vector<Value> items;
    while (const auto field = file_.next(message)) {
      if (field->number != attr_value::list) {
        add_items(*field, field->number, place, items);
        continue;
      }
      List list;
      for (ByteRange rest = field->message(); const auto item = file_.next(rest);) {
        add_items(*item, item->number == list_value::func ? std::uint32_t{attr_value::func} : item->number, place,
                  list.items);
      }
      items.emplace_back(std::move(list));
    }
    return items.empty() ? Value() : std::move(items.back());
  }

  /// `kind` is the field's number in AttrValue.
  void add_items(const WireField& field, std::uint32_t kind, const Place& place, std::vector<Value>& items) {
    const auto add_numbers = [&](WireType type, const auto& convert) {
      file_.each_number(field, type, [&](const WireField& each) { items.push_back(convert(each)); });
    };
    file_.count_value();
    switch (kind) {
      case attr_value::s: return items.push_back(text_or_blob(file_.string(field)));
      case attr_value::placeholder: return items.push_back(text_or_blob("$" + file_.string(field)));
      case attr_value::i:
        return add_numbers(WireType::varint, [](const WireField& each) { return Value(each.int64()); });
      case attr_value::f:
        return add_numbers(WireType::fixed32, [](const WireField& each) { return f32_value(each.float32()); });
      case attr_value::b:
        return add_numbers(WireType::varint, [](const WireField& each) { return Value(each.bits != 0); });
      case attr_value::type:
        return add_numbers(WireType::varint, [](const WireField& each) { return Value(data_type_name(each.int64())); });
      case attr_value::shape:
        return items.push_back(file_.find_int64(field.message(), tensor_shape_proto::unknown_rank) != 0
                                   ? Value("unknown rank")
                                   : shape_value(read_shape(file_, field.message())));
      case attr_value::tensor: return items.push_back(constant(field, place));
      case attr_value::func: return items.push_back(function_reference(field.message(), place));
      default: return;
    }
  }

  Value constant(const WireField& field, const Place& place) {
    return in_tensor(place.tensor_name, [&]() -> Value {
      std::optional<Tensor> tensor = read_constant(file_, field.message());
      if (!tensor) return typed(Blob{file_.string(field)}, "TensorProto");
      tensor->name = place.tensor_name;
      validate(*tensor, file_.limits());
      if (!place.lists_small_constants && is_small(*tensor)) return small_constant_value(*tensor, file_);
      return TensorRef{checkpoint_.add_with_unique_name(std::move(*tensor), file_.limits()).name};
    });
  }

  Value function_reference(ByteRange message, const Place& place) {
    file_.check_depth(place.depth + 1);
    Value name = text_or_blob(file_.find_string(message, name_attr_list::name));
    std::map<std::string, ByteRange> attributes;
    while (const auto field = file_.next(message)) {
      file_.count_value();
      if (field->number == name_attr_list::attr) add_entry(field->message(), attributes);
    }
    if (attributes.empty()) return name;
    Map arguments;
    for (const auto& [key, range] : attributes) {
      arguments.entries.push_back({text_or_blob(key), value(range, {place.tensor_name, false, place.depth + 2})});
    }
    return Tuple{{std::move(name), std::move(arguments)}};
  }

  WireFile& file_;
  Checkpoint& checkpoint_;
};

enum GraphDefMessage : std::uint8_t {
  in_graph_def,
  in_library,
  in_function_def,
  in_node_def,
  in_attr_entry,
  in_attr_value,
  in_list
};
// A list's fields have the numbers of the single values.
constexpr auto graph_def_count_rules = std::to_array<CountRule>({
    {in_graph_def, graph_def::node, in_node_def},
    {in_graph_def, graph_def::library, in_library},
    {in_library, function_def_library::function, in_function_def},
    {in_function_def, function_def::node_def, in_node_def},
    {in_node_def, node_def::input},
    {in_node_def, node_def::attr, in_attr_entry},
    {in_attr_entry, map_entry::value, in_attr_value},
    {in_attr_value, attr_value::list, in_list},
    {in_list, attr_value::s},
    {in_list, attr_value::shape},
    {in_list, attr_value::i, {}, WireType::varint},
    {in_list, attr_value::f, {}, WireType::fixed32},
    {in_list, attr_value::b, {}, WireType::varint},
    {in_list, attr_value::type, {}, WireType::varint},
});

}  // namespace

Graph read_graph_def(WireFile& file, ByteRange message, ListedConstants listed, Checkpoint& checkpoint) {
  count_ahead_when_large(file, message, graph_def_count_rules);
  return GraphDefReader(file, checkpoint).graph(message, listed);
}

std::string edge_name(std::string reference) {
  if (reference.ends_with(":0")) reference.resize(reference.size() - 2);
  return reference;
}

}  // namespace tensorctl::tensorflow
