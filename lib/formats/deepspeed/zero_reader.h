// Puts the f32 weights of a ZeRO checkpoint together again, as DeepSpeed's zero_to_fp32.py does.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl::deepspeed {

/// `first` is the model file of rank 0. Throws Error: not_found (a rank), corrupt, unsupported, limit.
[[nodiscard]] Checkpoint read_zero_checkpoint(const Input& first);

}  // namespace tensorctl::deepspeed
