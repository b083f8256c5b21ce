#pragma once

#include "formats/format.h"

namespace tensorctl::gguf {

extern const InputFormat input_format;

}  // namespace tensorctl::gguf
