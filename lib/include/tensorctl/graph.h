// The graph that a checkpoint may hold beside its tensors.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/residue.h"
#include "tensorctl/value.h"

namespace tensorctl {

struct Node;

/// A computation, as data. Edges are names: a node's input names another node's output, an input of the graph, or a
/// tensor of the checkpoint.
struct Graph {
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Node> nodes;
  /// The tensors that this graph declares as its own, where the source says so.
  std::vector<std::string> tensors;
  /// Definitions that nodes call by name.
  std::vector<Graph> functions;
  Residue residue;
};

struct Attribute {
  std::string name{};
  /// A constant tensor is a TensorRef.
  Value value{};
  /// Nested graphs, such as the body of a loop.
  std::vector<Graph> graphs{};
  Residue residue{};
};

struct Node {
  std::string op{};
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  std::string name{};
  std::string domain{};
  std::vector<Attribute> attributes{};
  Residue residue{};
};

/// Calls `visit` with every name by which the graph, or one inside it, might mean a tensor.
void for_each_used_name(const Graph& graph, const std::function<void(const std::string&)>& visit);

}  // namespace tensorctl
