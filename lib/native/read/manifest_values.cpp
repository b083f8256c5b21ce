// Rebuilds trees from their flat lists, within the limits.
#include "native/read/manifest_values.h"

#include <algorithm>
#include <array>

#include "core/wire.h"
#include "native/manifest_fields.h"

namespace tensorctl::native {
namespace {

class TreeDecoder {
 public:
  TreeDecoder(Messages values, const Limits& limits) : values_(values), limits_(limits) {}

  Value decode() {
    check_limit(values_.size(), limits_.max_values, "the number of metadata values", "max_values");
    Value root = values_.empty() ? Value() : next(0);
    if (!values_.empty()) fail(ErrorCode::corrupt, "{} belong to no tree", count_text(values_.size(), "value"));
    return root;
  }

 private:
  Value next(std::uint64_t depth) {
    check_limit(depth, limits_.max_nesting, "the nesting of the metadata", "max_nesting");
    if (values_.empty()) fail(ErrorCode::corrupt, "a tree of values ends before its last child");
    WireReader reader(values_.front());
    values_ = values_.subspan(1);
    Value value;
    while (reader.next()) {
      switch (reader.field()) {
        case ValueField::boolean: value.data = reader.boolean(); break;
        case ValueField::integer: value.data = reader.zigzag(); break;
        case ValueField::big_integer: value.data = big_integer(reader.bytes()); break;
        case ValueField::real: value.data = reader.float64(); break;
        case ValueField::text: value.data = std::string(reader.bytes()); break;
        case ValueField::blob: value.data = Blob{std::string(reader.bytes())}; break;
        case ValueField::tensor: value.data = TensorRef{std::string(reader.bytes())}; break;
        case ValueField::list_size: value.data = List{items(reader.varint(), depth)}; break;
        case ValueField::tuple_size: value.data = Tuple{items(reader.varint(), depth)}; break;
        case ValueField::map_size: value.data = map(reader.varint(), depth); break;
        case ValueField::object: value.data = object(reader.bytes(), depth); break;
        case ValueField::exact_type: value.exact_type = reader.bytes(); break;
        default: break;
      }
    }
    return value;
  }

  static BigInteger big_integer(std::string_view decimal) {
    require_decimal(decimal, ErrorCode::corrupt);
    return {std::string(decimal)};
  }

  std::vector<Value> items(std::uint64_t count, std::uint64_t depth) {
    std::vector<Value> children;
    for (; count > 0; --count) children.push_back(next(depth + 1));
    return children;
  }

  Map map(std::uint64_t count, std::uint64_t depth) {
    Map result;
    for (; count > 0; --count) {
      Value key = next(depth + 1);
      result.entries.push_back({std::move(key), next(depth + 1)});
    }
    return result;
  }

  Object object(std::string_view message, std::uint64_t depth) {
    Object result;
    std::uint64_t argument_count = 0;
    bool has_state = false;
    for (WireReader reader(message); reader.next();) {
      if (reader.field() == ObjectField::class_name) result.class_name = reader.bytes();
      if (reader.field() == ObjectField::argument_count) argument_count = reader.varint();
      if (reader.field() == ObjectField::has_state) has_state = reader.boolean();
    }
    result.arguments = items(argument_count, depth);
    if (has_state) result.state = std::make_shared<const Value>(next(depth + 1));
    return result;
  }

  Messages values_;
  const Limits& limits_;
};

class GraphDecoder {
 public:
  GraphDecoder(Messages graphs, const Limits& limits) : graphs_(graphs), limits_(limits), is_used_(graphs.size()) {}

  Graph decode_main() {
    Graph main = graph(graphs_.size() - 1, 0);
    if (std::find(is_used_.begin(), is_used_.end(), false) != is_used_.end()) {
      fail(ErrorCode::corrupt, "a graph is not part of the main graph");
    }
    return main;
  }

 private:
  Graph graph(std::uint64_t position, std::uint64_t depth) {
    check_limit(depth, limits_.max_nesting, "the nesting of graphs", "max_nesting");
    // Each graph has one owner, so a small file can neither loop nor multiply itself.
    if (position >= graphs_.size() || is_used_[position])
      fail(ErrorCode::corrupt, "graph {} is missing, or is used twice", position);
    is_used_[position] = true;
    Graph result;
    for (WireReader reader(graphs_[position]); reader.next();) {
      switch (reader.field()) {
        case GraphField::name: result.name = reader.bytes(); break;
        case GraphField::inputs: result.inputs.emplace_back(reader.bytes()); break;
        case GraphField::outputs: result.outputs.emplace_back(reader.bytes()); break;
        case GraphField::nodes: result.nodes.push_back(node(reader.bytes(), depth)); break;
        case GraphField::tensors: result.tensors.emplace_back(reader.bytes()); break;
        case GraphField::functions:
          reader.varints([&](std::uint64_t nested) { result.functions.push_back(graph(nested, depth + 1)); });
          break;
        case GraphField::residue: result.residue = decode_residue(reader.bytes()); break;
        default: break;
      }
    }
    return result;
  }

  Node node(std::string_view message, std::uint64_t depth) {
    Node result;
    for (WireReader reader(message); reader.next();) {
      switch (reader.field()) {
        case NodeField::op: result.op = reader.bytes(); break;
        case NodeField::inputs: result.inputs.emplace_back(reader.bytes()); break;
        case NodeField::outputs: result.outputs.emplace_back(reader.bytes()); break;
        case NodeField::name: result.name = reader.bytes(); break;
        case NodeField::domain: result.domain = reader.bytes(); break;
        case NodeField::attributes: result.attributes.push_back(attribute(reader.bytes(), depth)); break;
        case NodeField::residue: result.residue = decode_residue(reader.bytes()); break;
        default: break;
      }
    }
    return result;
  }

  Attribute attribute(std::string_view message, std::uint64_t depth) {
    Attribute result;
    std::vector<std::string_view> values;
    for (WireReader reader(message); reader.next();) {
      switch (reader.field()) {
        case AttributeField::name: result.name = reader.bytes(); break;
        case AttributeField::value: values.push_back(reader.bytes()); break;
        case AttributeField::graphs:
          reader.varints([&](std::uint64_t nested) { result.graphs.push_back(graph(nested, depth + 1)); });
          break;
        case AttributeField::residue: result.residue = decode_residue(reader.bytes()); break;
        default: break;
      }
    }
    result.value = decode_tree(values, limits_);
    return result;
  }

  Messages graphs_;
  const Limits& limits_;
  std::vector<bool> is_used_;
};

/// The fields of a graph (level 0), a node (1) or an attribute (2), which cost far more memory than their two bytes.
std::uint64_t count_parts(std::string_view message, std::size_t level) {
  constexpr std::array<std::uint32_t, 3> nesting_field = {GraphField::nodes, NodeField::attributes, 0};
  if (message.empty()) return 0;
  std::uint64_t count = 0;
  for (WireReader reader(message); reader.next();)
    count += 1 + (reader.field() == nesting_field.at(level) ? count_parts(reader.bytes(), level + 1) : 0);
  return count;
}

}  // namespace

Residue decode_residue(std::string_view message) {
  Residue residue;
  for (WireReader reader(message); reader.next();) {
    if (reader.field() == ResidueField::format) residue.format = reader.bytes();
    if (reader.field() == ResidueField::data) residue.bytes = reader.bytes();
  }
  return residue;
}

Value decode_tree(Messages values, const Limits& limits) { return TreeDecoder(values, limits).decode(); }

std::optional<Graph> decode_graphs(Messages graphs, const Limits& limits) {
  if (graphs.empty()) return std::nullopt;
  std::uint64_t parts = 0;
  for (const std::string_view graph : graphs) parts += count_parts(graph, 0);
  check_limit(parts, limits.max_values, "the number of nodes, edges and attributes", "max_values");
  return GraphDecoder(graphs, limits).decode_main();
}

void require_decimal(std::string_view decimal, ErrorCode code) {
  const std::string_view digits = decimal.substr(decimal.starts_with('-') ? 1 : 0);
  if (digits.empty() || digits.front() == '0' || digits.find_first_not_of("0123456789") != std::string_view::npos) {
    fail(code, "{} is not a large decimal integer", quote(decimal));
  }
}

}  // namespace tensorctl::native
