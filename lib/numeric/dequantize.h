// GGUF's block types as numbers.
#pragma once

#include <cstddef>

#include "tensorctl/dtype.h"

namespace tensorctl {

/// False for the types that need large codebooks (iq1, iq2, iq3), and for all that are not blocks.
[[nodiscard]] bool can_dequantize(DType dtype);

/// Writes `count` f32 values, whole blocks, with the very bits that ggml gives. Bytes need no alignment.
void dequantize(DType dtype, const std::byte* from, std::byte* to, std::size_t count);

}  // namespace tensorctl
