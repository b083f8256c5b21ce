// Reading ONNX graphs.
#pragma once

#include <unordered_map>

#include "formats/onnx/onnx_tensor_reader.h"

namespace tensorctl::onnx {

/// Turns graph messages into Graphs, and adds the tensors that it finds in them.
class GraphReader {
 public:
  GraphReader(WireFile& file, TensorReader& tensors) : file_(file), tensors_(tensors) {}

  [[nodiscard]] Graph main_graph(ByteRange message);
  [[nodiscard]] Graph function(ByteRange message);
  [[nodiscard]] Graph training(ByteRange message);

 private:
  /// The initializers in sight whose names were taken. Edges follow them to their new names.
  struct Scope {
    const Scope* outer = nullptr;
    std::uint64_t depth = 0;
    std::unordered_map<std::string, std::string> new_names{};

    [[nodiscard]] bool has_new_names() const;
    [[nodiscard]] std::string resolve(const std::string& name) const;
  };

  struct NestedGraph {
    std::size_t node;
    std::size_t attribute;
    ByteRange message;
  };

  [[nodiscard]] Graph graph(ByteRange message, GraphRole role, const Scope& outer);
  void add_node(ByteRange message, const Scope& scope, Graph& graph, std::vector<NestedGraph>& nested);
  /// To the last node of the graph. Its tensors are named after `owner`.
  void add_attribute(ByteRange message, const std::string& owner, Graph& graph, std::vector<NestedGraph>& nested);
  void add_nested_graphs(std::vector<NestedGraph> nested, const Scope& scope, Graph& graph);
  [[nodiscard]] std::string edge(const WireField& field, const Scope& scope);

  WireFile& file_;
  TensorReader& tensors_;
};

}  // namespace tensorctl::onnx
