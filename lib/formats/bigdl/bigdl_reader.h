#pragma once

#include "formats/format.h"

namespace tensorctl::bigdl {

extern const InputFormat input_format;

}  // namespace tensorctl::bigdl
