#pragma once

#include "formats/kit/format.h"

namespace tensorctl::gguf {

extern const InputFormat input_format;

}  // namespace tensorctl::gguf
