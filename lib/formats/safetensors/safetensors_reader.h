#pragma once

#include "formats/format.h"

namespace tensorctl::safetensors {

extern const InputFormat input_format;

}  // namespace tensorctl::safetensors
