// The names that NumPy and ml_dtypes give to dtypes, and how their arrays lie in a file.
#pragma once

#include <optional>
#include <string_view>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// For "float32", "bfloat16", "int4" and the like.
[[nodiscard]] std::optional<DType> find_named_dtype(std::string_view name);

/// What such an array takes for each element: a whole byte even for those of 4 or 2 bits.
[[nodiscard]] inline std::uint64_t stored_element_bytes(DType dtype) { return info(dtype).block_bytes; }

/// A tensor over such elements, which are packed as they are read where they are narrower than a byte.
/// Throws Error (corrupt) unless the sizes agree.
[[nodiscard]] Tensor named_dtype_tensor(DType dtype, Shape shape, const StoragePtr& elements);

}  // namespace tensorctl
