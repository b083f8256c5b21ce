// One saved tree.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl::orbax {

/// Returns the tree that the file `tree` describes, and adds its arrays to `into`, named by their paths below `path`.
/// Throws Error: corrupt, not_found, unsupported, limit.
[[nodiscard]] Value read_item(const Input& tree, const std::string& path, Checkpoint& into);

}  // namespace tensorctl::orbax
