// An argument is a map of one entry, whose key tells its kind. Those that name values become edges, and the others
// attributes.
#include "formats/torch_export/export_graph.h"

#include <unordered_map>

#include "core/fail.h"
#include "core/names.h"

namespace tensorctl::torch_export {
namespace {

class GraphReader {
 public:
  /// What the signature says is a weight is no input.
  void learn_weights(const TreeField& specs, const std::string& path, const Checkpoint& weights, Graph& graph) {
    for (const Value& item : specs.as_items()) {
      for (const MapEntry& kind : specs.child(item).as_entries()) {
        const TreeField spec = specs.child(kind.value);
        const TreeField target = spec[key_text(kind.key) == "parameter" ? "parameter_name"
                                      : key_text(kind.key) == "buffer"  ? "buffer_name"
                                                                        : "tensor_constant_name"];
        const std::string name = path_below(path, std::string(target.text_or_empty()));
        if (!target.is_set() || weights.find(name) == nullptr) continue;
        if (weight_names_.emplace(spec["arg"]["name"].as_text(), name).second) graph.tensors.push_back(name);
      }
    }
  }

  void read(const TreeField& described, Graph& graph) const {
    for (const Value& input : described["inputs"].as_items()) {
      if (!weight_names_.contains(std::string(described.child(input)["as_tensor"]["name"].text_or_empty())))
        add_edges(described.child(input), graph.inputs);
    }
    for (const Value& output : described["outputs"].as_items()) add_edges(described.child(output), graph.outputs);
    for (const Value& node : described["nodes"].as_items()) graph.nodes.push_back(read_node(described.child(node)));
  }

 private:
  /// Returns true if the argument is nothing but values of the graph.
  bool add_edges(const TreeField& argument, std::vector<std::string>& edges) const {
    if (const std::vector<Value>* items = argument.as_value().find_items()) {
      bool is_only_edges = !items->empty();
      for (const Value& item : *items) is_only_edges = add_edges(argument.child(item), edges) && is_only_edges;
      return is_only_edges;
    }
    const Map* map = argument.get_if<Map>();
    if (map == nullptr || map->entries.size() != 1) return false;
    const auto& [key, value] = map->entries.front();
    if (key != Value("name") && key != Value("as_name")) return add_edges(argument.child(value), edges);
    const std::string& name = argument.child(value).as_text();
    const auto weight = weight_names_.find(name);
    edges.push_back(weight != weight_names_.end() ? weight->second : name);
    return true;
  }

  [[nodiscard]] Node read_node(const TreeField& described) const {
    constexpr std::string_view usual_start = "torch.ops.";
    const std::string& target = described["target"].as_text();
    Node node{.op = target.substr(target.starts_with(usual_start) ? usual_start.size() : 0)};
    for (const Value& input : described["inputs"].as_items()) {
      const TreeField argument = described.child(input)["arg"];
      if (add_edges(argument, node.inputs) || argument.as_entries().empty()) continue;
      Attribute& attribute = node.attributes.emplace_back(Attribute{described.child(input)["name"].as_text()});
      if (const TreeField inner = argument["as_graph"]; inner.is_set()) {
        // Its names are its own.
        Graph& graph = attribute.graphs.emplace_back(Graph{.name = std::string(inner["name"].text_or_empty())});
        GraphReader().read(inner["graph"], graph);
      } else if (const MapEntry& only = argument.as_entries().front(); only.key != Value("as_none")) {
        attribute.value = only.value;
      }
    }
    for (const Value& output : described["outputs"].as_items()) add_edges(described.child(output), node.outputs);
    return node;
  }

  std::unordered_map<std::string, std::string> weight_names_;
};

}  // namespace

Graph read_export_graph(const TreeField& program, const std::string& path, const Checkpoint& weights) {
  const TreeField module = program["graph_module"];
  if (!module["graph"].is_set()) fail(ErrorCode::corrupt, "the exported program has no graph");
  Graph graph{.name = path};
  GraphReader reader;
  reader.learn_weights(module["signature"]["input_specs"], path, weights, graph);
  reader.read(module["graph"], graph);
  return graph;
}

}  // namespace tensorctl::torch_export
