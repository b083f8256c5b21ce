// Writing GGUF files.
#pragma once

#include "formats/kit/output_format.h"

namespace tensorctl::gguf {

extern const OutputFormat output_format;

}  // namespace tensorctl::gguf
