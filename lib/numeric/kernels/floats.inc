// Conversions between f32 and narrower floats. Part of kernels.cpp, compiled once for each instruction set.
// Highway's own are used only where they are an instruction: its emulation truncates and mangles inf and NaN.

constexpr hn::ScalableTag<float> f32_lanes;
constexpr hn::Rebind<std::int32_t, decltype(f32_lanes)> i32_lanes;
constexpr hn::Rebind<std::uint32_t, decltype(f32_lanes)> u32_lanes;
constexpr hn::Rebind<std::uint16_t, decltype(f32_lanes)> u16_lanes;
constexpr hn::Rebind<std::uint8_t, decltype(f32_lanes)> u8_lanes;
using Bits = hn::Vec<std::remove_const_t<decltype(i32_lanes)>>;

constexpr std::int32_t f32_infinity = 0x7F800000;

HWY_INLINE Bits splat(std::int32_t value) { return hn::Set(i32_lanes, value); }

HWY_INLINE Bits round_to_minifloat(Bits bits, const Minifloat format) {
  using Specials = Minifloat::Specials;
  const int dropped = 23 - format.mantissa_bits;
  const Bits magnitude = bits & splat(0x7FFFFFFF);

  const Bits is_odd = hn::ShiftRightSame(magnitude, dropped) & splat(1);
  const Bits rebiased = magnitude - splat(((127 - format.bias) << 23) - (1 << (dropped - 1)) + 1);
  const Bits normal = hn::ShiftRightSame(rebiased + is_odd, dropped);
  // Adding a float whose last place is the smallest subnormal makes the hardware do the rounding.
  const Bits aligner = splat((128 - format.bias + dropped) << 23);
  const Bits subnormal =
      hn::BitCast(i32_lanes, hn::BitCast(f32_lanes, magnitude) + hn::BitCast(f32_lanes, aligner)) - aligner;
  Bits code = hn::IfThenElse(magnitude < splat((128 - format.bias) << 23), subnormal, normal);

  // In each format the code after the largest is what overflow gives: infinity, or else NaN.
  code = hn::Min(code, splat(format.largest() + 1));
  Bits sign = hn::ShiftRight<31>(bits) & splat(format.sign_bit());
  if (format.specials == Specials::ieee) {
    const int quiet = 1 << (format.mantissa_bits - 1);
    const Bits payload = hn::ShiftRightSame(magnitude, dropped) & splat(quiet - 1);
    code = hn::IfThenElse(magnitude > splat(f32_infinity), code | splat(quiet) | payload, code);
  } else if (format.specials == Specials::nan_for_minus_zero) {
    sign = hn::IfThenZeroElse(code == splat(0), sign);
  }
  return code | sign;
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
constexpr hn::Rebind<hwy::float16_t, decltype(f32_lanes)> f16_lanes;

HWY_INLINE void narrow_half(const std::byte* from, std::byte* to) {
  store(u16_lanes, hn::BitCast(u16_lanes, hn::DemoteTo(f16_lanes, load(f32_lanes, from))), to);
}

HWY_INLINE void widen_half(const std::byte* from, std::byte* to) {
  store(f32_lanes, hn::PromoteTo(f32_lanes, hn::BitCast(f16_lanes, load(u16_lanes, from))), to);
}
#else
HWY_INLINE void narrow_half(const std::byte* from, std::byte* to) {
  store(u16_lanes, hn::DemoteTo(u16_lanes, round_to_minifloat(load(i32_lanes, from), half_format)), to);
}

HWY_INLINE void widen_half(const std::byte* from, std::byte* to) {
  const Bits half = hn::PromoteTo(i32_lanes, load(u16_lanes, from));
  const Bits magnitude = half & splat(0x7FFF);
  const Bits shifted = hn::ShiftLeft<13>(magnitude);
  const Bits subnormal = hn::BitCast(i32_lanes, hn::ConvertTo(f32_lanes, magnitude) * hn::Set(f32_lanes, 0x1p-24F));
  Bits wide = hn::IfThenElse(magnitude < splat(0x400), subnormal, shifted + splat((127 - 15) << 23));
  wide = hn::IfThenElse(magnitude > splat(0x7BFF), shifted | splat(f32_infinity), wide);
  wide = hn::IfThenElse(magnitude > splat(0x7C00), wide | splat(0x400000), wide);
  store(i32_lanes, wide | hn::ShiftLeft<16>(half & splat(0x8000)), to);
}
#endif

HWY_INLINE void narrow_brain_float(const std::byte* from, std::byte* to) {
  const auto bits = load(u32_lanes, from);
  const auto top = hn::ShiftRight<16>(bits);
  const auto rounded = hn::ShiftRight<16>(bits + hn::Set(u32_lanes, 0x7FFF) + (top & hn::Set(u32_lanes, 1)));
  const auto is_nan = (hn::BitCast(i32_lanes, bits) & splat(0x7FFFFFFF)) > splat(f32_infinity);
  const Bits code = hn::IfThenElse(is_nan, hn::BitCast(i32_lanes, top) | splat(0x40), hn::BitCast(i32_lanes, rounded));
  store(u16_lanes, hn::DemoteTo(u16_lanes, code), to);
}

HWY_INLINE void widen_brain_float(const std::byte* from, std::byte* to) {
  store(u32_lanes, hn::ShiftLeft<16>(hn::PromoteTo(u32_lanes, load(u16_lanes, from))), to);
}

template <std::size_t from_width, std::size_t to_width, void (*step)(const std::byte*, std::byte*)>
void convert(const std::byte* from, std::byte* to, std::size_t count) {
  transform<from_width, to_width>(from, to, count, hn::Lanes(f32_lanes),
                                  [](const std::byte* input, std::byte* output) HWY_ATTR { step(input, output); });
}

inline void f32_to_f8(const std::byte* from, std::byte* to, std::size_t count, const Minifloat& format) {
  transform<4, 1>(from, to, count, hn::Lanes(f32_lanes), [format](const std::byte* input, std::byte* output) HWY_ATTR {
    store(u8_lanes, hn::DemoteTo(u8_lanes, round_to_minifloat(load(i32_lanes, input), format)), output);
  });
}

inline void truncate_f32(const std::byte* from, std::byte* to, std::size_t count, const Minifloat& format) {
  const std::int32_t kept_bits = -(1 << (23 - format.mantissa_bits));
  // Below its smallest normal value, a format with a narrower exponent than f32 has the multiples of one quantum.
  const bool is_narrower = format.exponent_bits < 8;
  const std::int32_t smallest_normal = is_narrower ? (128 - format.bias) << 23 : 0;
  const float quantum = is_narrower ? std::ldexp(1.0F, 1 - format.bias - format.mantissa_bits) : 1;
  transform<4, 4>(from, to, count, hn::Lanes(f32_lanes), [=](const std::byte* input, std::byte* output) HWY_ATTR {
    const Bits bits = load(i32_lanes, input);
    const Bits magnitude = bits & splat(0x7FFFFFFF);
    const auto tiny = hn::BitCast(f32_lanes, hn::Min(magnitude, splat(smallest_normal)));
    const auto quanta = hn::ConvertTo(f32_lanes, hn::ConvertTo(i32_lanes, tiny * hn::Set(f32_lanes, 1 / quantum)));
    const Bits subnormal = hn::BitCast(i32_lanes, quanta * hn::Set(f32_lanes, quantum)) | (bits ^ magnitude);
    const Bits cut = hn::IfThenElse(magnitude < splat(smallest_normal), subnormal, bits & splat(kept_bits));
    store(i32_lanes, hn::IfThenElse(magnitude > splat(f32_infinity), bits, cut), output);
  });
}

constexpr FloatKernels float_kernels{convert<4, 2, narrow_half>,
                                     convert<4, 2, narrow_brain_float>,
                                     convert<2, 4, widen_half>,
                                     convert<2, 4, widen_brain_float>,
                                     f32_to_f8,
                                     truncate_f32};
