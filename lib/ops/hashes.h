#pragma once

#include <span>
#include <string>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// The content hash of each tensor.
[[nodiscard]] std::vector<std::string> hash_tensors(std::span<const Tensor* const> tensors, unsigned threads);

}  // namespace tensorctl
