// Keeps what can still be read of a damaged checkpoint.
#pragma once

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// Reads every tensor, and moves those that are damaged or missing to origin.lost.
/// Throws Error: corrupt (none is left), unsupported, limit.
void drop_damaged_tensors(Checkpoint& checkpoint, unsigned threads);

}  // namespace tensorctl
