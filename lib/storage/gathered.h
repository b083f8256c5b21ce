// More control over gathered(), for callers that read many views side by side.
#pragma once

#include <cstdint>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// True where the rows of the view lie among each other over a long range, as those of a large transpose do.
[[nodiscard]] bool is_widely_permuted(const Tensor& tensor);

/// As gathered(), holding about `band_bytes` of the storage at most.
[[nodiscard]] StoragePtr gathered_within(const Tensor& tensor, std::int64_t band_bytes);

}  // namespace tensorctl
