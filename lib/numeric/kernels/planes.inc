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

constexpr hn::CappedTag<std::uint8_t, 1> one_byte;

/// Calls `step(tag, index)` until every element is covered, some twice. Wherever it can, it starts a step where
/// `elements` is aligned: a store across two cache lines costs double.
template <std::size_t width, class Step>
HWY_INLINE void cover(const std::byte* elements, std::size_t count, const Step& step) {
  const std::size_t lanes = hn::Lanes(byte_lanes);
  if (count < lanes) {
    for (std::size_t index = 0; index < count; ++index) step(one_byte, index);
    return;
  }
  const std::size_t misalignment = reinterpret_cast<std::uintptr_t>(elements) % (lanes * width) / width;
  for (std::size_t index = 0, next = lanes - misalignment;; next += lanes) {
    step(byte_lanes, index);
    if (index == count - lanes) return;
    index = std::min(next, count - lanes);
  }
}

template <std::size_t width>
void split_vectors(const std::byte* elements, std::byte* const* planes, std::size_t count, bool isolates_exponent) {
  std::array<std::byte*, width> to{};
  std::copy_n(planes, width, to.begin());
  cover<width>(nullptr, count, [&](auto tag, std::size_t index) HWY_ATTR {
    const auto* from = reinterpret_cast<const std::uint8_t*>(elements + index * width);
    auto low = hn::Zero(tag);
    auto high = low;
    if constexpr (width == 2) {
      hn::LoadInterleaved2(tag, from, low, high);
    } else {
      auto first = low;
      auto second = low;
      hn::LoadInterleaved4(tag, from, first, second, low, high);
      store(tag, first, to[0] + index);
      store(tag, second, to[1] + index);
    }
    if (isolates_exponent) isolate_exponent(tag, low, high);
    store(tag, low, to[width - 2] + index);
    store(tag, high, to[width - 1] + index);
  });
}

/// `decode_top(tag, vector)` makes the top plane out of what is stored for it.
template <std::size_t width, class DecodeTop>
HWY_INLINE void join_vectors(const std::byte* const* planes, std::byte* elements, std::size_t count,
                             bool isolates_exponent, const DecodeTop& decode_top) {
  std::array<const std::byte*, width> from{};
  std::copy_n(planes, width, from.begin());
  cover<width>(elements, count, [&](auto tag, std::size_t index) HWY_ATTR {
    auto* to = reinterpret_cast<std::uint8_t*>(elements + index * width);
    auto low = load(tag, from[width - 2] + index);
    auto high = decode_top(tag, load(tag, from[width - 1] + index));
    if (isolates_exponent) restore_exponent(tag, low, high);
    if constexpr (width == 2) {
      hn::StoreInterleaved2(low, high, tag, to);
    } else {
      hn::StoreInterleaved4(load(tag, from[0] + index), load(tag, from[1] + index), low, high, tag, to);
    }
  });
}

inline void split_planes(const std::byte* elements, std::byte* const* planes, std::size_t count, PlaneLayout layout) {
  if (layout.width == 2) return split_vectors<2>(elements, planes, count, layout.isolates_exponent);
  if (layout.width == 4) return split_vectors<4>(elements, planes, count, layout.isolates_exponent);
  for (std::size_t plane = 0; plane < layout.width; ++plane) {
    std::byte* to = planes[plane];
    for (std::size_t index = 0; index < count; ++index) to[index] = elements[index * layout.width + plane];
  }
}

inline void join_planes(const std::byte* const* planes, std::byte* elements, std::size_t count, PlaneLayout layout) {
  const auto as_stored = [](auto /*tag*/, auto top) HWY_ATTR { return top; };
  if (layout.width == 2) return join_vectors<2>(planes, elements, count, layout.isolates_exponent, as_stored);
  if (layout.width == 4) return join_vectors<4>(planes, elements, count, layout.isolates_exponent, as_stored);
  for (std::size_t plane = 0; plane < layout.width; ++plane) {
    const std::byte* from = planes[plane];
    for (std::size_t index = 0; index < count; ++index) elements[index * layout.width + plane] = from[index];
  }
}

inline void join_nibbles(const std::byte* const* planes, std::byte* elements, std::size_t count, std::size_t width,
                         Nibbles nibbles) {
  const auto exponents = [nibbles](auto tag, auto pairs) HWY_ATTR {
    return hn::Set(tag, nibbles.first) + ((nibbles.is_high ? hn::ShiftRight<4>(pairs) : pairs) & hn::Set(tag, 15));
  };
  if (width == 2) return join_vectors<2>(planes, elements, count, true, exponents);
  join_vectors<4>(planes, elements, count, true, exponents);
}

inline void pair_nibbles(const std::byte* low, const std::byte* high, std::byte* pairs, std::size_t count,
                         std::uint8_t first) {
  cover<1>(nullptr, count, [&](auto tag, std::size_t index) HWY_ATTR {
    const auto less_first = [&](const std::byte* from)
                                HWY_ATTR { return load(tag, from + index) - hn::Set(tag, first); };
    store(tag, (less_first(low) & hn::Set(tag, 15)) | hn::ShiftLeft<4>(less_first(high)), pairs + index);
  });
}

// The compiler makes vectors of this, and Highway has no maximum across bytes.
inline std::uint8_t largest_byte(const std::byte* values, std::size_t count, std::uint8_t less) {
  std::uint8_t largest = 0;
  for (std::size_t index = 0; index < count; ++index)
    largest = std::max(largest, static_cast<std::uint8_t>(static_cast<std::uint8_t>(values[index]) - less));
  return largest;
}

constexpr PlaneKernels plane_kernels{split_planes, join_planes, join_nibbles, pair_nibbles, largest_byte};
