// Gives tensors new names wherever a checkpoint mentions them.
#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// From old names to new ones.
using NewNames = std::unordered_map<std::string, std::string>;

/// Gives the new form of any name or path.
using RenamingRule = std::function<std::string(std::string)>;

/// Changes the tensors, the graph and the metadata. `names` has what `rule` does to the tensors.
/// Throws Error (invalid_argument) if names collide.
void rename_tensors(Checkpoint& checkpoint, const NewNames& names, const RenamingRule& rule);

/// Makes what lies under `path` the whole checkpoint. `names` has the tensors there, and what is left of their names.
void strip_path(Checkpoint& checkpoint, const NewNames& names, const std::string& path);

}  // namespace tensorctl
