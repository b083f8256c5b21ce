// Numbers of any dtype as f64.
#pragma once

#include <cstddef>
#include <span>

#include "tensorctl/dtype.h"

namespace tensorctl {

/// decode_f64(), with a loop that the compiler vectorises for each of the common integer types.
void widen_to_f64(DType dtype, const std::byte* from, std::span<double> to);

}  // namespace tensorctl
