// Reading safetensors files.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::safetensors {

extern const InputFormat input_format;

/// The tensors as they are stored, even where they are pieces of larger ones. Throws Error: corrupt, unsupported,
/// limit.
[[nodiscard]] Checkpoint read_stored_tensors(const Input& input);

}  // namespace tensorctl::safetensors
