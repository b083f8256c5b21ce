// Python attributes, such as a state dict's `_metadata`, are kept in the residue by the path of their owner.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "formats/kit/format.h"
#include "tensorctl/checkpoint.h"
#include "tensorctl/python_attributes.h"

namespace tensorctl::pytorch {

/// Keeps the attributes with their owners when paths change. The keys of `_metadata`, which name modules and tell
/// load_state_dict their versions, follow `of_module`.
void move_attributes(Residue& residue, const PathChange& of_owner, const PathChange& of_module);

}  // namespace tensorctl::pytorch
