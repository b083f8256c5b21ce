// Python attributes, such as a state dict's `_metadata`, are kept in the residue by the path of their owner.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tensorctl/checkpoint.h"

namespace tensorctl::pytorch {

/// Each key is the path of a dict or the name of a tensor, and each value a map of its attributes.
[[nodiscard]] Residue residue_of(Map attributes);
/// Empty for the residue of any other format.
[[nodiscard]] Map attributes_in(const Residue& residue);

/// Gives the new form of a path, or nothing for one that is gone. The root's path is empty.
using PathChange = std::function<std::optional<std::string>(const std::string& path)>;

/// Keeps the attributes with their owners when paths change. The keys of `_metadata`, which name modules and tell
/// load_state_dict their versions, follow `of_module`.
void move_attributes(Residue& residue, const PathChange& of_owner, const PathChange& of_module);

}  // namespace tensorctl::pytorch
