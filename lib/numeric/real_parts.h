// Lets code for real numbers treat a complex one as two of them.
#pragma once

#include <cstddef>

#include "tensorctl/dtype.h"

namespace tensorctl {

[[nodiscard]] constexpr DType real_part_of(DType dtype) {
  return dtype == DType::c64 ? DType::f32 : dtype == DType::c128 ? DType::f64 : dtype;
}

[[nodiscard]] constexpr std::size_t real_parts_in(DType dtype) { return real_part_of(dtype) == dtype ? 1 : 2; }

}  // namespace tensorctl
