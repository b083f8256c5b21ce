// The top mantissa bits of weights are not quite random, and depend on the exponent. Coding the two together brings
// bf16 within a third of a percent of its entropy. A magnitude is the exponent and those two bits: 10 bits.
#pragma once

#include <optional>

#include "tensorctl/storage.h"

namespace tensorctl {

struct Magnitudes {
  /// The sign and the five low mantissa bits of each value, four values in three bytes.
  Bytes rest;
  /// For each value its magnitude less the first usual one, or 255 for a rare magnitude.
  Bytes symbols;
  /// As u16: the first usual magnitude, then the rare ones. zstd's codes have 11 bits at most, so each rare symbol
  /// would take a share of the code that it does not earn.
  Bytes rare;
};

/// Takes the top two planes of PlaneLayout::isolates_exponent. The result lies in `room`, which is as large as both.
/// Nothing unless the count is a multiple of four and few magnitudes are rare.
[[nodiscard]] std::optional<Magnitudes> code_magnitudes(Bytes mantissas, Bytes exponents, MutableBytes room);

/// Throws Error: corrupt.
void restore_magnitudes(const Magnitudes& coded, MutableBytes mantissas, MutableBytes exponents);

}  // namespace tensorctl
