// Walks over the names that a graph uses.
#include "tensorctl/graph.h"

namespace tensorctl {

void for_each_used_name(const Graph& graph, const std::function<void(const std::string&)>& visit) {
  for (const std::string& name : graph.tensors) visit(name);
  for (const std::string& name : graph.outputs) visit(name);
  for (const Graph& function : graph.functions) for_each_used_name(function, visit);
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.inputs) visit(name);
    for (const Attribute& attribute : node.attributes) {
      for_each_leaf(attribute.value, [&](const std::string& /*path*/, const Value& leaf) {
        if (const auto* reference = leaf.get_if<TensorRef>()) visit(reference->name);
      });
      for (const Graph& nested : attribute.graphs) for_each_used_name(nested, visit);
    }
  }
}

}  // namespace tensorctl
