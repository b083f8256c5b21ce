// Writing safetensors files.
#pragma once

#include "formats/kit/output_format.h"

namespace tensorctl::safetensors {

extern const OutputFormat output_format;

}  // namespace tensorctl::safetensors
