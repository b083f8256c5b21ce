// Reading a pickle of NumPy arrays as PaddlePaddle would.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl::paddle {

/// In a state dict, the key of the table from its names to Paddle's internal ones.
inline constexpr std::string_view name_table_key = "StructuredToParameterName@@";

/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Checkpoint read_paddle(const Input& input);

}  // namespace tensorctl::paddle
