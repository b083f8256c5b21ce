// Reading an item, a step, or the latest step of a manager's root.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl::orbax {

/// `entry` stands for the folder. Throws Error: corrupt, not_found, unsupported, limit.
[[nodiscard]] Checkpoint read_orbax_folder(const Input& entry);

}  // namespace tensorctl::orbax
