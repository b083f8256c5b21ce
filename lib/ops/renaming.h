// Gives tensors new names wherever a checkpoint mentions them.
#pragma once

#include <string>
#include <unordered_map>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// From old names to new ones.
using NewNames = std::unordered_map<std::string, std::string>;

/// Changes the tensors, the graph and the metadata. Where the old name was the tensor's path in the metadata, the
/// tensor moves to the path that its new name spells. Throws Error (invalid_argument) if names collide.
void rename_tensors(Checkpoint& checkpoint, const NewNames& names);

}  // namespace tensorctl
