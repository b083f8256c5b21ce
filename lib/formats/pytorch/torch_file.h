// The containers that torch.save has written: a zip archive, and before that a run of pickles.
#pragma once

#include "formats/format.h"
#include "formats/pytorch/tree_builder.h"

namespace tensorctl::pytorch {

struct TorchFile {
  Value tree;
  SourceFile source;
};

/// Reads any of them, or a plain pickle, and adds the tensors to `into` below `path`.
/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] TorchFile read_torch_file(const Input& input, const std::string& path, Unpickled& into);

}  // namespace tensorctl::pytorch
