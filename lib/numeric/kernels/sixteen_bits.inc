// Sums of 16-bit floats, and BigDL's wire form. Part of kernels.cpp, compiled once for each instruction set.

HWY_INLINE auto swap_bytes_of_pairs(hn::Vec<std::remove_const_t<decltype(u32_lanes)>> words) {
  const auto low_bytes = hn::Set(u32_lanes, 0x00FF00FF);
  return hn::ShiftLeft<8>(words & low_bytes) | (hn::ShiftRight<8>(words) & low_bytes);
}

HWY_INLINE void narrow_wire_form(const std::byte* from, std::byte* to) {
  const auto swapped = swap_bytes_of_pairs(hn::ShiftRight<16>(load(u32_lanes, from)));
  store(u16_lanes, hn::DemoteTo(u16_lanes, hn::BitCast(i32_lanes, swapped)), to);
}

HWY_INLINE void widen_wire_form(const std::byte* from, std::byte* to) {
  store(u32_lanes, hn::ShiftLeft<16>(swap_bytes_of_pairs(hn::PromoteTo(u32_lanes, load(u16_lanes, from)))), to);
}

HWY_INLINE void add_halves(const std::byte* addends, std::byte* sums) {
  // These stay in registers.
  Tail left;
  Tail right;
  widen_half(sums, left.data());
  widen_half(addends, right.data());
  store(f32_lanes, load(f32_lanes, left.data()) + load(f32_lanes, right.data()), left.data());
  narrow_half(left.data(), sums);
}

/// Each 32-bit lane holds two values, so nothing has to be shuffled.
template <bool is_wire_form>
HWY_INLINE void add_brain_float_pairs(const std::byte* addends, std::byte* sums) {
  const auto top = hn::Set(u32_lanes, 0xFFFF0000U);
  const auto add = [&](auto a, auto b) HWY_ATTR {
    // A NaN from the addition is quiet and has no low bits, so rounding leaves it a NaN.
    auto bits = hn::BitCast(u32_lanes, hn::BitCast(f32_lanes, a) + hn::BitCast(f32_lanes, b));
    if constexpr (!is_wire_form)
      bits = bits + hn::Set(u32_lanes, 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(u32_lanes, 1));
    return bits;
  };
  const auto in_order = [](auto words) HWY_ATTR { return is_wire_form ? swap_bytes_of_pairs(words) : words; };
  const auto left = in_order(load(u32_lanes, sums));
  const auto right = in_order(load(u32_lanes, addends));
  const auto even = hn::ShiftRight<16>(add(hn::ShiftLeft<16>(left), hn::ShiftLeft<16>(right)));
  store(u32_lanes, in_order(even | (add(left & top, right & top) & top)), sums);
}

template <std::size_t values_in_lane, void (*step)(const std::byte*, std::byte*)>
void add_all(const std::byte* addends, std::byte* sums, std::size_t count) {
  const std::size_t stride = 2 * values_in_lane * hn::Lanes(f32_lanes);
  std::size_t done = 0;
  for (; done + stride <= 2 * count; done += stride) step(addends + done, sums + done);
  if (done == 2 * count) return;
  Tail last_addends{};
  Tail last_sums{};
  std::memcpy(last_addends.data(), addends + done, 2 * count - done);
  std::memcpy(last_sums.data(), sums + done, 2 * count - done);
  step(last_addends.data(), last_sums.data());
  std::memcpy(sums + done, last_sums.data(), 2 * count - done);
}

constexpr std::array<SixteenBitKernels, 3> sixteen_bit_kernels{{
    {float_kernels.f32_to_f16, float_kernels.f16_to_f32, add_all<1, add_halves>},
    {float_kernels.f32_to_bf16, float_kernels.bf16_to_f32, add_all<2, add_brain_float_pairs<false>>},
    {convert<4, 2, narrow_wire_form>, convert<2, 4, widen_wire_form>, add_all<2, add_brain_float_pairs<true>>},
}};
