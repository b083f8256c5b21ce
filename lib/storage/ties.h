// Which tensors are the same view of the same memory.
#pragma once

#include <span>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// The tensor whose storage has the values: a part, for a sparse one.
[[nodiscard]] inline const Tensor& holder_of(const Tensor& tensor) {
  return tensor.sparse ? tensor.sparse->values : tensor;
}

/// For each tensor, the position of the first that is the very same view. That is its own unless it is tied.
[[nodiscard]] std::vector<std::size_t> tie_leaders(std::span<const Tensor> tensors);

}  // namespace tensorctl
