// Suggests the rename that lines two sets of names up.
#pragma once

#include <optional>

#include "tensorctl/selection.h"

namespace tensorctl {

/// The change of a prefix that, applied to both sides, pairs up at least half of the smaller one's names.
[[nodiscard]] std::optional<Rename> find_prefix_rename(const Checkpoint& a, const Checkpoint& b);

}  // namespace tensorctl
