// What an ONNX file has beyond the common model. `kept` is always fields of the source's message, as they were.
// The residue of the checkpoint, a node or an attribute is nothing but those.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "tensorctl/graph.h"
#include "tensorctl/tensor.h"

namespace tensorctl::onnx {

[[nodiscard]] Residue onnx_residue(std::string kept);
/// Empty for the residue of another format.
[[nodiscard]] std::string_view kept_fields(const Residue& residue);

/// A StringStringEntryProto. A model's metadata entry that is anything more or less than this is kept as well.
[[nodiscard]] std::string encoded_entry(std::string_view key, std::string_view value);

/// What a Graph stands for. The numbers are saved in native files.
enum class GraphRole : std::uint8_t {
  graph = 1,
  function = 2,
  /// Among a function's functions: one node, whose attributes are the function's defaults.
  defaults = 3,
  /// Among the main graph's functions. Its own functions have the next two roles.
  training = 4,
  initialization = 5,
  algorithm = 6,
};

struct GraphResidue {
  GraphRole role = GraphRole::graph;
  std::string kept{};

  [[nodiscard]] Residue encode() const;
  [[nodiscard]] static std::optional<GraphResidue> of(const Graph& graph);
};

struct TensorResidue {
  std::string kept{};
  /// The name that the reader gave it, which is the one that kept fields elsewhere know it by.
  std::string loaded_name{};
  /// The name of an initializer in the file, where that was taken already.
  std::string shadowed_name{};
  /// In an attribute: the message carried `loaded_name`. Any other name is among the kept fields.
  bool is_named = false;
  /// Of a sparse tensor, whose `kept` is that of its values.
  std::string kept_sparse{};
  std::string kept_indices{};
  bool has_flat_indices = false;

  [[nodiscard]] Residue encode() const;
  [[nodiscard]] static std::optional<TensorResidue> of(const Tensor& tensor);
};

using Renamer = std::function<std::string(const std::string&)>;

/// The kept fields of a graph, or of a node, with every name of a value passed through `rename`.
[[nodiscard]] std::string with_renamed_values(std::string_view kept, GraphRole role, const Renamer& rename);
[[nodiscard]] std::string with_renamed_node_values(std::string_view kept, const Renamer& rename);

}  // namespace tensorctl::onnx
