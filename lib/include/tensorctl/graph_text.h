// A graph as text, or for Graphviz.
#pragma once

#include <string>

#include "tensorctl/graph.h"

namespace tensorctl {

/// A line for each node, "outputs = Op(inputs) {attributes}", with nested graphs indented. Safe for a terminal.
[[nodiscard]] std::string graph_text(const Graph& graph);

/// For Graphviz. Weights are listed in the node that uses them, and nested graphs are clusters.
[[nodiscard]] std::string graph_dot(const Graph& graph);

}  // namespace tensorctl
