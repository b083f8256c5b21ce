// Small float types, one value at a time.
#pragma once

#include <cstdint>

#include "tensorctl/dtype.h"

namespace tensorctl {

/// Describes a float type of 16 bits or fewer that has a sign, subnormals and a narrower exponent than f32.
struct Minifloat {
  enum class Specials : std::uint8_t {
    ieee,                ///< The top exponent is for infinities and NaNs.
    one_nan,             ///< All ones is NaN, and there is no infinity.
    nan_for_minus_zero,  ///< The sign bit alone is NaN, and there is no infinity.
    none,
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  [[nodiscard]] constexpr int sign_bit() const { return 1 << (exponent_bits + mantissa_bits); }

  /// The bits of the largest finite value.
  [[nodiscard]] constexpr int largest() const {
    const int reserved = specials == Specials::ieee ? 1 << mantissa_bits : specials == Specials::one_nan ? 1 : 0;
    return sign_bit() - 1 - reserved;
  }
};

inline constexpr Minifloat half_format{5, 10, 15, Minifloat::Specials::ieee};

/// For the signed 8-bit and 4-bit floats, else null.
[[nodiscard]] const Minifloat* find_minifloat(DType dtype);

/// The value of each of the 256 codes of an 8-bit float type (16 for f4_e2m1), else null.
[[nodiscard]] const float* find_value_table(DType dtype);

}  // namespace tensorctl
