// Turns the codes of quantized weights into numbers. Part of weight_kernels.cpp, compiled once for each instruction
// set.

constexpr hn::ScalableTag<float> floats;
constexpr hn::Rebind<std::int32_t, decltype(floats)> integers;
constexpr hn::Rebind<std::uint32_t, decltype(floats)> words;
constexpr hn::Rebind<std::uint8_t, decltype(floats)> small_codes;
using Floats = hn::Vec<std::remove_const_t<decltype(floats)>>;
using Integers = hn::Vec<std::remove_const_t<decltype(integers)>>;

HWY_INLINE Integers each(std::int32_t value) { return hn::Set(integers, value); }

/// Calls `decode` with the codes of each vector, widened to 32 bits.
template <class Decode>
HWY_INLINE void decode_bytes(const std::byte* from, float* to, std::size_t count, const Decode& decode) {
  transform<1, 4>(from, reinterpret_cast<std::byte*>(to), count, hn::Lanes(floats),
                  [&](const std::byte* input, std::byte* output)
                      HWY_ATTR { store(floats, decode(hn::PromoteTo(integers, load(small_codes, input))), output); });
}

inline void f8_to_f32(const std::byte* from, float* to, std::size_t count, const Minifloat& format) {
  constexpr std::int32_t infinity = 0x7F800000;
  constexpr std::int32_t not_a_number = 0x7FC00000;
  const int mantissa_bits = format.mantissa_bits;
  const int rebias = (127 - format.bias) << 23;
  const int largest = format.largest();
  const int infinite_code = format.specials == Minifloat::Specials::ieee ? largest + 1 : -1;
  const float quantum = std::ldexp(1.0F, 1 - format.bias - mantissa_bits);
  decode_bytes(from, to, count, [=](Integers codes) HWY_ATTR {
    const Integers magnitude = codes & each(0x7F);
    const Integers normal = hn::ShiftLeftSame(magnitude, 23 - mantissa_bits) + each(rebias);
    const Integers subnormal = hn::BitCast(integers, hn::ConvertTo(floats, magnitude) * hn::Set(floats, quantum));
    Integers bits = hn::IfThenElse(magnitude < each(1 << mantissa_bits), subnormal, normal);
    bits = hn::IfThenElse(magnitude > each(largest), each(not_a_number), bits);
    bits = hn::IfThenElse(magnitude == each(infinite_code), each(infinity), bits);
    return hn::BitCast(floats, bits | hn::ShiftLeft<24>(codes ^ magnitude));
  });
}

template <bool is_high_first>
HWY_INLINE void unpack_nibbles(const std::byte* from, std::byte* to, std::size_t count) {
  constexpr hn::ScalableTag<std::uint16_t> pairs;
  constexpr hn::Rebind<std::uint8_t, decltype(pairs)> packed;
  transform<1, 2>(from, to, (count + 1) / 2, hn::Lanes(pairs), [=](const std::byte* input, std::byte* output) HWY_ATTR {
    const auto both = hn::PromoteTo(pairs, load(packed, input));
    const auto spread =
        is_high_first ? hn::ShiftRight<4>(both) | hn::ShiftLeft<8>(both) : both | hn::ShiftLeft<4>(both);
    store(pairs, spread & hn::Set(pairs, 0x0F0F), output);
  });
}

/// Eight fields fill `bits` bytes. Three steps move them apart: by fours, by twos and singly.
template <unsigned bits>
HWY_INLINE void unpack_by_eights(const std::byte* from, std::byte* to, std::size_t count) {
  const auto spread = [](std::uint64_t fields) {
    constexpr std::uint64_t four = (std::uint64_t{1} << 4 * bits) - 1;
    constexpr std::uint64_t two = ((std::uint64_t{1} << 2 * bits) - 1) * 0x0000'0001'0000'0001;
    constexpr std::uint64_t one = ((std::uint64_t{1} << bits) - 1) * 0x0001'0001'0001'0001;
    fields = (fields & four) | (fields >> 4 * bits & four) << 32;
    fields = (fields & two) | (fields >> 2 * bits & two) << 16;
    return (fields & one) | (fields >> bits & one) << 8;
  };
  const std::size_t byte_size = (count * bits + 7) / 8;
  for (std::size_t offset = 0; offset < byte_size && count != 0; offset += bits, to += 8) {
    std::uint64_t fields = 0;
    if (byte_size - offset >= sizeof fields) {
      std::memcpy(&fields, from + offset, sizeof fields);
    } else {
      std::memcpy(&fields, from + offset, byte_size - offset);
    }
    fields = spread(fields);
    std::memcpy(to, &fields, sizeof fields);
    count -= std::min<std::size_t>(count, 8);
  }
}

inline void unpack_fields(const std::byte* from, std::byte* to, std::size_t count, unsigned bits) {
  switch (bits) {
    case 1: return unpack_by_eights<1>(from, to, count);
    case 2: return unpack_by_eights<2>(from, to, count);
    case 3: return unpack_by_eights<3>(from, to, count);
    case 4: return unpack_nibbles<false>(from, to, count);
    case 5: return unpack_by_eights<5>(from, to, count);
    case 6: return unpack_by_eights<6>(from, to, count);
    case 7: return unpack_by_eights<7>(from, to, count);
    default: std::memcpy(to, from, count);
  }
}

inline void unpack_high_nibbles_first(const std::byte* from, std::byte* to, std::size_t count) {
  unpack_nibbles<true>(from, to, count);
}

inline void bytes_to_f32(const std::byte* from, float* to, std::size_t count, int flipped, int offset) {
  decode_bytes(from, to, count,
               [=](Integers codes) HWY_ATTR { return hn::ConvertTo(floats, (codes ^ each(flipped)) - each(offset)); });
}

inline void look_up(const std::byte* from, float* to, std::size_t count, const float* table,
                    [[maybe_unused]] std::size_t table_size) {
#if HWY_TARGET == HWY_AVX3
  if (table_size == 16) {
    const Floats values = hn::LoadU(floats, table);
    return decode_bytes(from, to, count, [=](Integers codes) HWY_ATTR {
      return hn::TableLookupLanes(values, hn::IndicesFromVec(floats, codes));
    });
  }
#elif HWY_TARGET == HWY_AVX2
  if (table_size == 16) {
    const Floats low = hn::LoadU(floats, table);
    const Floats high = hn::LoadU(floats, table + 8);
    return decode_bytes(from, to, count, [=](Integers codes) HWY_ATTR {
      const auto lanes = hn::IndicesFromVec(floats, codes & each(7));
      return hn::IfThenElse(hn::RebindMask(floats, codes > each(7)), hn::TableLookupLanes(high, lanes),
                            hn::TableLookupLanes(low, lanes));
    });
  }
#endif
  for (std::size_t index = 0; index < count; ++index) to[index] = table[static_cast<std::size_t>(from[index])];
}

inline void word_fields_to_f32(const std::byte* low, const std::byte* high, float* to, std::size_t count,
                               unsigned shift, unsigned bits, int offset) {
  const std::uint32_t mask = (1U << bits) - 1;
  if (shift + bits <= 32) {
    return transform<4, 4>(low, reinterpret_cast<std::byte*>(to), count, hn::Lanes(floats),
                           [=](const std::byte* input, std::byte* output) HWY_ATTR {
                             const auto shifted = hn::ShiftRightSame(load(words, input), static_cast<int>(shift));
                             const Integers field = hn::BitCast(integers, shifted & hn::Set(words, mask));
                             store(floats, hn::ConvertTo(floats, field - each(offset)), output);
                           });
  }
  for (std::size_t index = 0; index < count; ++index) {
    std::uint32_t first = 0;
    std::uint32_t second = 0;
    std::memcpy(&first, low + 4 * index, 4);
    std::memcpy(&second, high + 4 * index, 4);
    to[index] = static_cast<float>(static_cast<int>((first >> shift | second << (32 - shift)) & mask) - offset);
  }
}

/// Subtracting zero and adding minus zero change no value, not even a zero's sign.
inline constexpr float no_zero_point = 0.0F;
inline constexpr float no_bias = -0.0F;

inline void scale_runs(float* values, std::size_t count, std::size_t group_size, GroupTerms terms) {
  const std::size_t lanes = hn::Lanes(floats);
  for (std::size_t group = 0, index = 0; index < count; ++group) {
    const std::size_t end = index + std::min(group_size, count - index);
    const float scale = terms.scales[group];
    const float zero = terms.zeros != nullptr ? terms.zeros[group] : no_zero_point;
    const float bias = terms.biases != nullptr ? terms.biases[group] : no_bias;
    for (; index + lanes <= end; index += lanes) {
      const Floats centred = hn::LoadU(floats, values + index) - hn::Set(floats, zero);
      hn::StoreU(centred * hn::Set(floats, scale) + hn::Set(floats, bias), floats, values + index);
    }
    for (; index < end; ++index) values[index] = (values[index] - zero) * scale + bias;
  }
}

inline void scale_scattered(float* values, std::size_t count, const std::int32_t* groups, GroupTerms terms) {
  const std::size_t lanes = hn::Lanes(floats);
  std::size_t index = 0;
  for (; index + lanes <= count; index += lanes) {
    const Integers group = hn::LoadU(integers, groups + index);
    Floats value = hn::LoadU(floats, values + index);
    if (terms.zeros != nullptr) value = value - hn::GatherIndex(floats, terms.zeros, group);
    value = value * hn::GatherIndex(floats, terms.scales, group);
    if (terms.biases != nullptr) value = value + hn::GatherIndex(floats, terms.biases, group);
    hn::StoreU(value, floats, values + index);
  }
  for (; index < count; ++index) {
    const std::int32_t group = groups[index];
    const float zero = terms.zeros != nullptr ? terms.zeros[group] : no_zero_point;
    const float bias = terms.biases != nullptr ? terms.biases[group] : no_bias;
    values[index] = (values[index] - zero) * terms.scales[group] + bias;
  }
}
