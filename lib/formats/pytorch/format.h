// What torch.save, TorchScript and torch.distributed.checkpoint write.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::pytorch {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::pytorch
