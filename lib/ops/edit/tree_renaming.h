// Makes the metadata tree follow renamed tensors.
#pragma once

#include "ops/edit/renaming.h"

namespace tensorctl {

/// Changes only the names in the references.
void rename_references(Value& tree, const NewNames& names);

/// Also moves what the names spell the paths of. A key is renamed whole where all the tensors below it follow, and
/// otherwise each goes to the nearest map that its new name lies under. In a state dict, keys without tensors follow
/// `rule` too. Returns the new path of each map. Throws Error (invalid_argument) if keys collide.
NewNames rename_paths(Value& tree, const NewNames& names, const RenamingRule& rule);

/// The new path of something that is not a tensor. A rule for tensors may need the dot after it, as "^module\." does.
[[nodiscard]] std::string renamed_path(const std::string& path, const RenamingRule& rule);

}  // namespace tensorctl
