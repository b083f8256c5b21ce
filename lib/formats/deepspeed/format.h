// DeepSpeed's ZeRO checkpoints, as the state dict in f32.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::deepspeed {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::deepspeed
