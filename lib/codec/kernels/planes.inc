// Splits elements into byte planes and joins them again. Part of kernels.cpp, compiled once for each instruction set.

constexpr hn::ScalableTag<std::uint8_t> byte_lanes;

/// Turns the top two bytes of a bf16 or f32 into sign with mantissa (`low`) and exponent (`high`).
template <class D, class V>
HWY_INLINE void isolate_exponent(D tag, V& low, V& high) {
  const V top_bit = hn::Set(tag, 0x80);
  const V exponent = hn::ShiftLeft<1>(high) | hn::ShiftRight<7>(low);
  low = (high & top_bit) | hn::AndNot(top_bit, low);
  high = exponent;
}

template <class D, class V>
HWY_INLINE void restore_exponent(D tag, V& low, V& high) {
  const V top_bit = hn::Set(tag, 0x80);
  const V sign = low & top_bit;
  low = hn::ShiftLeft<7>(high) | hn::AndNot(top_bit, low);
  high = sign | hn::ShiftRight<1>(high);
}

/// Handles the whole vectors from `begin` on, and returns where it stopped.
template <std::size_t width, class D>
std::size_t split_vectors(D tag, const std::byte* elements, std::byte* const* planes, std::size_t begin,
                          std::size_t count, bool isolates_exponent) {
  std::array<std::byte*, width> to{};
  std::copy_n(planes, width, to.begin());
  for (; begin + hn::Lanes(tag) <= count; begin += hn::Lanes(tag)) {
    const auto* from = reinterpret_cast<const std::uint8_t*>(elements + begin * width);
    auto low = hn::Zero(tag);
    auto high = low;
    if constexpr (width == 2) {
      hn::LoadInterleaved2(tag, from, low, high);
    } else {
      auto first = low;
      auto second = low;
      hn::LoadInterleaved4(tag, from, first, second, low, high);
      store(tag, first, to[0] + begin);
      store(tag, second, to[1] + begin);
    }
    if (isolates_exponent) isolate_exponent(tag, low, high);
    store(tag, low, to[width - 2] + begin);
    store(tag, high, to[width - 1] + begin);
  }
  return begin;
}

template <std::size_t width, class D>
std::size_t join_vectors(D tag, const std::byte* const* planes, std::byte* elements, std::size_t begin,
                         std::size_t count, bool isolates_exponent) {
  std::array<const std::byte*, width> from{};
  std::copy_n(planes, width, from.begin());
  for (; begin + hn::Lanes(tag) <= count; begin += hn::Lanes(tag)) {
    auto* to = reinterpret_cast<std::uint8_t*>(elements + begin * width);
    auto low = load(tag, from[width - 2] + begin);
    auto high = load(tag, from[width - 1] + begin);
    if (isolates_exponent) restore_exponent(tag, low, high);
    if constexpr (width == 2) {
      hn::StoreInterleaved2(low, high, tag, to);
    } else {
      hn::StoreInterleaved4(load(tag, from[0] + begin), load(tag, from[1] + begin), low, high, tag, to);
    }
  }
  return begin;
}

constexpr hn::CappedTag<std::uint8_t, 1> one_byte;

inline void split_planes(const std::byte* elements, std::byte* const* planes, std::size_t count, PlaneLayout layout) {
  const bool isolates = layout.isolates_exponent;
  if (layout.width == 2) {
    split_vectors<2>(one_byte, elements, planes, split_vectors<2>(byte_lanes, elements, planes, 0, count, isolates),
                     count, isolates);
  } else if (layout.width == 4) {
    split_vectors<4>(one_byte, elements, planes, split_vectors<4>(byte_lanes, elements, planes, 0, count, isolates),
                     count, isolates);
  } else {
    for (std::size_t plane = 0; plane < layout.width; ++plane) {
      std::byte* to = planes[plane];
      for (std::size_t index = 0; index < count; ++index) to[index] = elements[index * layout.width + plane];
    }
  }
}

inline void join_planes(const std::byte* const* planes, std::byte* elements, std::size_t count, PlaneLayout layout) {
  const bool isolates = layout.isolates_exponent;
  if (layout.width == 2) {
    join_vectors<2>(one_byte, planes, elements, join_vectors<2>(byte_lanes, planes, elements, 0, count, isolates),
                    count, isolates);
  } else if (layout.width == 4) {
    join_vectors<4>(one_byte, planes, elements, join_vectors<4>(byte_lanes, planes, elements, 0, count, isolates),
                    count, isolates);
  } else {
    for (std::size_t plane = 0; plane < layout.width; ++plane) {
      const std::byte* from = planes[plane];
      for (std::size_t index = 0; index < count; ++index) elements[index * layout.width + plane] = from[index];
    }
  }
}

constexpr PlaneKernels plane_kernels{split_planes, join_planes};
