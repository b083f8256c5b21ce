// Writing ONNX graphs.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "formats/onnx/onnx_residue.h"
#include "formats/onnx/onnx_tensor_writer.h"

namespace tensorctl::onnx {

/// Makes graph messages, in which tensors go by the names that they have now.
class GraphWriter {
 public:
  GraphWriter(const Checkpoint& checkpoint, TensorWriter& tensors);

  /// Tensors that no graph holds become its initializers.
  [[nodiscard]] WireBuilder main_graph(const Graph& graph);
  /// Adds the functions and training graphs that have this role.
  void add_definitions(const Graph& graph, GraphRole role, WireBuilder& model);

 private:
  [[nodiscard]] WireBuilder graph_message(const Graph& graph, const std::vector<std::string>& initializers);
  [[nodiscard]] WireBuilder function_message(const Graph& function);
  [[nodiscard]] WireBuilder training_message(const Graph& training);
  [[nodiscard]] WireBuilder node_message(const Node& node);
  [[nodiscard]] WireBuilder attribute_message(const Attribute& attribute);
  [[nodiscard]] const AttributeKind& kind_of(const Value& item, const Attribute& attribute) const;
  void add_item(const Value& item, std::uint32_t field, WireBuilder& message);

  [[nodiscard]] const std::string& edge(const std::string& name) const;
  [[nodiscard]] Renamer kept_name_renamer() const;
  [[nodiscard]] std::string kept_of(const Graph& graph, GraphRole role) const;

  const Checkpoint& checkpoint_;
  TensorWriter& tensors_;
  /// From the name that the reader gave a tensor to the one that it has now.
  std::unordered_map<std::string, std::string> renamed_;
  /// From a name that was made unique to the one in the source.
  std::unordered_map<std::string, std::string> restored_;
};

}  // namespace tensorctl::onnx
