// A few bytes can describe a tensor of petabytes. Operations ask here before they read.
#pragma once

#include <functional>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// Throws Error (limit) if reading the tensors would go past the max_expansion that the checkpoint was loaded with.
/// Those that `is_read_as_stored` picks count with their storages, once each, and the others with all of their values.
void check_expansion(const Checkpoint& checkpoint, const std::function<bool(const Tensor&)>& is_read_as_stored = {});

}  // namespace tensorctl
