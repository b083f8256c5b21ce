// Reading PyTorch checkpoints.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::pytorch {

/// It takes every zip archive and every pickle that no other format has claimed.
extern const InputFormat input_format;

}  // namespace tensorctl::pytorch
