// GGUF, the format of llama.cpp.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::gguf {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::gguf
