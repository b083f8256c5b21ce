// Sees through a storage of converted floats.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl {

/// A tensor on a converted() storage, as the same view of the floats before conversion. Any other comes back as it is.
[[nodiscard]] Tensor as_stored(const Tensor& tensor);

}  // namespace tensorctl
