// Float conversion with a choice of rounding.
#pragma once

#include <cstddef>

#include "tensorctl/dtype.h"
#include "tensorctl/rounding_mode.h"

namespace tensorctl {

/// convert_floats() in either mode. Toward zero, a value overflows where it is still too large once it is cut.
void convert_floats(DType from_dtype, const std::byte* from, DType to_dtype, std::byte* to, std::size_t count,
                    RoundingMode mode);

}  // namespace tensorctl
