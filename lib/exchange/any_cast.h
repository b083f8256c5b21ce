// Casts between any two dtypes of numbers.
#pragma once

#include "tensorctl/rounding_mode.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

/// A copy of a tensor of numbers in another dtype, by the rules of IndexedSlices::cast().
[[nodiscard]] Tensor cast_values(const Tensor& tensor, DType dtype, RoundingMode mode);

}  // namespace tensorctl
