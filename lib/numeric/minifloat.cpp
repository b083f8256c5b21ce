// Encodes and decodes by the widths of exponent and mantissa.
#include "numeric/minifloat.h"

#include <array>
#include <cmath>
#include <limits>

namespace tensorctl {
namespace {

using Specials = Minifloat::Specials;
using ValueTable = std::array<float, 256>;

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

float value_of(int code, const Minifloat& format) {
  const int magnitude = code & (format.sign_bit() - 1);
  const float sign = (code & format.sign_bit()) != 0 ? -1.0F : 1.0F;
  if (format.specials == Specials::nan_for_minus_zero && code == format.sign_bit()) return not_a_number;
  if (magnitude > format.largest()) {
    const bool is_infinite = format.specials == Specials::ieee && magnitude == format.largest() + 1;
    return std::copysign(is_infinite ? std::numeric_limits<float>::infinity() : not_a_number, sign);
  }
  const int exponent = magnitude >> format.mantissa_bits;
  const int significand =
      (magnitude & ((1 << format.mantissa_bits) - 1)) | (exponent != 0 ? 1 << format.mantissa_bits : 0);
  return sign * std::ldexp(static_cast<float>(significand),
                           (exponent != 0 ? exponent : 1) - format.bias - format.mantissa_bits);
}

template <DType dtype>
const float* table_of() {
  static const ValueTable table = [] {
    ValueTable values{};
    for (int code = 0; float& value : values) {
      if constexpr (dtype == DType::f8_e8m0) {
        value = code == 255 ? not_a_number : std::ldexp(1.0F, code - 127);
      } else {
        value = value_of(code, *find_minifloat(dtype));
      }
      ++code;
    }
    return values;
  }();
  return table.data();
}

}  // namespace

const Minifloat* find_minifloat(DType dtype) {
  static constexpr Minifloat e4m3{4, 3, 7, Specials::one_nan};
  static constexpr Minifloat e5m2{5, 2, 15, Specials::ieee};
  static constexpr Minifloat e4m3fnuz{4, 3, 8, Specials::nan_for_minus_zero};
  static constexpr Minifloat e5m2fnuz{5, 2, 16, Specials::nan_for_minus_zero};
  static constexpr Minifloat e2m1{2, 1, 1, Specials::none};
  switch (dtype) {
    case DType::f8_e4m3: return &e4m3;
    case DType::f8_e5m2: return &e5m2;
    case DType::f8_e4m3fnuz: return &e4m3fnuz;
    case DType::f8_e5m2fnuz: return &e5m2fnuz;
    case DType::f4_e2m1: return &e2m1;
    default: return nullptr;
  }
}

const float* find_value_table(DType dtype) {
  switch (dtype) {
    case DType::f8_e4m3: return table_of<DType::f8_e4m3>();
    case DType::f8_e5m2: return table_of<DType::f8_e5m2>();
    case DType::f8_e4m3fnuz: return table_of<DType::f8_e4m3fnuz>();
    case DType::f8_e5m2fnuz: return table_of<DType::f8_e5m2fnuz>();
    case DType::f8_e8m0: return table_of<DType::f8_e8m0>();
    case DType::f4_e2m1: return table_of<DType::f4_e2m1>();
    default: return nullptr;
  }
}

}  // namespace tensorctl
