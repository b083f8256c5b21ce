// A tree of arrays in MessagePack, as Flax writes it, and as Orbax once did.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl {

/// Returns the tree, and adds its arrays to `into`, named by their paths below `path`. Data after it is reported.
/// Throws Error: corrupt, limit.
[[nodiscard]] Value read_msgpack_tree(const Input& input, const std::string& path, Checkpoint& into);

}  // namespace tensorctl
