// Reading BigDL models.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::bigdl {

extern const InputFormat input_format;

}  // namespace tensorctl::bigdl
