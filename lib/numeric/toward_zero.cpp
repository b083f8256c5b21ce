// Rounds to nearest, and steps back where that went away from zero.
#include "numeric/toward_zero.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/checked.h"
#include "numeric/kernels.h"
#include "numeric/numbers.h"

namespace tensorctl {
namespace {

float cut_to_f32(double value) {
  const auto nearest = static_cast<float>(value);
  const bool overshoots = std::abs(static_cast<double>(nearest)) > std::abs(value) && std::abs(value) < 0x1p128;
  return overshoots ? std::nextafter(nearest, 0.0F) : nearest;
}

const Minifloat& precision_of(DType dtype) {
  static constexpr Minifloat brain_float{8, 7, 127, Minifloat::Specials::ieee};
  if (dtype == DType::bf16) return brain_float;
  return dtype == DType::f16 ? half_format : *find_minifloat(dtype);
}

}  // namespace

void convert_floats(DType from_dtype, const std::byte* from, DType to_dtype, std::byte* to, std::size_t count,
                    RoundingMode mode) {
  if (mode == RoundingMode::nearest_even || to_dtype == DType::f64)
    return convert_floats(from_dtype, from, to_dtype, to, count);

  // Values that are cut to the target's precision in f32 are then converted exactly.
  std::array<float, elements_per_step> values;
  auto* cut = reinterpret_cast<std::byte*>(values.data());
  for (std::size_t done = 0; done < count; done += elements_per_step) {
    const std::size_t step = std::min(elements_per_step, count - done);
    const std::byte* input = from + bytes_of_elements(from_dtype, done);
    if (from_dtype == DType::f64) {
      for (std::size_t index = 0; index < step; ++index)
        values[index] = cut_to_f32(load_unaligned<double>(input + index * 8));
    } else {
      decode_f32(from_dtype, input, cut, step);
    }
    if (to_dtype != DType::f32) kernels().floats.truncate_f32(cut, cut, step, precision_of(to_dtype));
    convert_floats(DType::f32, cut, to_dtype, to + bytes_of_elements(to_dtype, done), step);
  }
}

}  // namespace tensorctl
