// The graph of an exported program.
#pragma once

#include "formats/kit/tree_field.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::torch_export {

/// An input that stands for a weight gets the name of that tensor in `weights`, below `path`. Throws Error: corrupt.
[[nodiscard]] Graph read_export_graph(const TreeField& program, const std::string& path, const Checkpoint& weights);

}  // namespace tensorctl::torch_export
