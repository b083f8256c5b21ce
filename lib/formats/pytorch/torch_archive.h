// What torch.save has written since version 1.6, and TorchScript: a pickle, and a record for each storage.
#pragma once

#include "formats/pytorch/records.h"
#include "formats/pytorch/tree_builder.h"

namespace tensorctl::pytorch {

/// Reports each record that it has no use for. Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Value read_torch_archive(Records& records, const Input& input, const std::string& path, Unpickled& into);

}  // namespace tensorctl::pytorch
