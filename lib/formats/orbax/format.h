// Orbax's checkpoints of JAX trees.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::orbax {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::orbax
