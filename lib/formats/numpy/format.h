// NumPy's arrays and archives of arrays.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::numpy {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::numpy
