// Reading GGUF files.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::gguf {

extern const InputFormat input_format;

}  // namespace tensorctl::gguf
