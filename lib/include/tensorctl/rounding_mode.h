// The ways to round.
#pragma once

#include <cstdint>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// How a float gets into fewer bits. In both, a value beyond the range of the target overflows; it is never clamped.
enum class RoundingMode : std::uint8_t { nearest_even, toward_zero };

}  // namespace tensorctl
