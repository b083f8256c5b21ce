// Flax's msgpack files.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::flax {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::flax
