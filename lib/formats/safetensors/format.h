// safetensors: a JSON header and raw values.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::safetensors {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::safetensors
