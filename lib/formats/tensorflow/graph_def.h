// From a GraphDef to a graph.
#pragma once

#include "containers/protobuf/wire_file.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::tensorflow {

/// Which constants of the main graph become tensors. In functions, the small ones always stay values of attributes.
enum class ListedConstants : std::uint8_t { all, large };

/// Reads a GraphDef, and adds its constants to the checkpoint under the names of their nodes.
[[nodiscard]] Graph read_graph_def(WireFile& file, ByteRange message, ListedConstants listed, Checkpoint& checkpoint);

/// A reference to a node's first output is written with or without ":0". This is the form without.
[[nodiscard]] std::string edge_name(std::string reference);

}  // namespace tensorctl::tensorflow
