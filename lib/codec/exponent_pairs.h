// Nearly all exponents of a chunk of weights lie within 16 of each other, so two fit in a byte. zstd's time goes by
// the byte, which makes this almost twice as fast as coding them one by one, and no larger.
#pragma once

#include <optional>

#include "numeric/kernels.h"
#include "tensorctl/storage.h"

namespace tensorctl {

struct ExponentPairs {
  /// Each exponent less the first usual one: those of the first half in the low four bits, the rest in the high.
  Bytes pairs;
  /// The first usual exponent, then a u32 for each other one: its element's position times 256, plus the exponent.
  Bytes rare;
};

/// The result lies in `room`, which is as large as `exponents`. Nothing unless the count is even and few are rare.
[[nodiscard]] std::optional<ExponentPairs> pair_exponents(Bytes exponents, MutableBytes room);

/// As PlaneKernels::join, with `coded` in the place of the last plane. Throws Error: corrupt.
void join_with_pairs(const std::byte* const* planes, const ExponentPairs& coded, PlaneLayout layout,
                     MutableBytes output);

}  // namespace tensorctl
