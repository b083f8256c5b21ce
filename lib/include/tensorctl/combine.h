// One checkpoint from the tensors of two.
#pragma once

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// `checkpoint` with the tensors of `other` after its own. It keeps its own graph and metadata, and a warning in its
/// origin names any that `other` had. A repeated name takes the place of the first if `replaces` is set.
/// Reads no weights. Throws Error: invalid_argument (a repeated name).
[[nodiscard]] Checkpoint combine(Checkpoint checkpoint, Checkpoint other, bool replaces = false);

}  // namespace tensorctl
