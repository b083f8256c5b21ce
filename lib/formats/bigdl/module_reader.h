// From BigDL's nested modules to a graph.
#pragma once

#include "formats/bigdl/bigdl_tensor_reader.h"

namespace tensorctl::bigdl {

/// The module tree as a flat graph. Each module is a node, named by its path, that comes after the modules inside it,
/// so the root, whose name the graph has, is last. A container's "subModules" attribute names its children.
[[nodiscard]] Graph read_modules(WireFile& file, TensorReader& tensors);

}  // namespace tensorctl::bigdl
