// BigDL's modules, with their weight files.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::bigdl {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::bigdl
