// Each layout is listed in byte order, and d, m and dmin are f16. Products are taken in ggml's order, since that
// decides the rounding. The loops have fixed lengths and constant shifts, so the compiler vectorises them.
#include "numeric/dequantize.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "core/checked.h"

namespace tensorctl {
namespace {

using Block = const std::uint8_t* __restrict;
using Values = float* __restrict;

float half_at(Block bytes) {
  const std::uint32_t bits = bytes[0] | static_cast<std::uint32_t>(bytes[1]) << 8;
  const std::uint32_t shifted = (bits & 0x7fff) << 13;
  auto magnitude = std::bit_cast<float>(shifted + (112U << 23));
  if ((bits & 0x7c00) == 0) magnitude = static_cast<float>(bits & 0x3ff) * 0x1p-24F;
  if ((bits & 0x7c00) == 0x7c00) magnitude = std::bit_cast<float>(shifted | 0x7f80'0000);
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) | (bits & 0x8000) << 16);
}

float real(int quant) { return static_cast<float>(quant); }
int signed_byte(std::uint8_t byte) { return static_cast<std::int8_t>(byte); }

/// 32 quants: the low halves of 16 bytes, then the high halves.
template <class Decode>
void each_nibble(Block quants, Values to, const Decode& decode) {
  for (int index = 0; index < 16; ++index) to[index] = decode(quants[index] & 15);
  for (int index = 0; index < 16; ++index) to[index + 16] = decode(quants[index] >> 4);
}

/// The same with a fifth bit for each, from the four bytes before the 16.
template <class Decode>
void each_five_bits(Block bits, Values to, const Decode& decode) {
  static constexpr auto masks = [] {
    std::array<std::uint32_t, 32> each{};
    for (std::size_t bit = 0; bit < each.size(); ++bit) each[bit] = 1U << bit;
    return each;
  }();
  const auto high = load_unaligned<std::uint32_t>(reinterpret_cast<const std::byte*>(bits));
  const auto fifth = [&](std::size_t index) { return (high & masks[index]) != 0 ? 16 : 0; };
  for (std::size_t index = 0; index < 16; ++index) to[index] = decode((bits[4 + index] & 15) + fifth(index));
  for (std::size_t index = 0; index < 16; ++index) to[index + 16] = decode((bits[4 + index] >> 4) + fifth(index + 16));
}

// d, q[16]
void decode_q4_0(Block block, Values to) {
  each_nibble(block + 2, to, [d = half_at(block)](int quant) { return d * real(quant - 8); });
}

// d, m, q[16]
void decode_q4_1(Block block, Values to) {
  each_nibble(block + 4, to, [d = half_at(block), m = half_at(block + 2)](int quant) { return d * real(quant) + m; });
}

// d, high[4], q[16]
void decode_q5_0(Block block, Values to) {
  each_five_bits(block + 2, to, [d = half_at(block)](int quant) { return d * real(quant - 16); });
}

// d, m, high[4], q[16]
void decode_q5_1(Block block, Values to) {
  each_five_bits(block + 4, to,
                 [d = half_at(block), m = half_at(block + 2)](int quant) { return d * real(quant) + m; });
}

// d, i8 q[32]
void decode_q8_0(Block block, Values to) {
  const float d = half_at(block);
  for (int index = 0; index < 32; ++index) to[index] = d * real(signed_byte(block[2 + index]));
}

/// Where the 2-bit quants of one of the 16 groups of 16 lie, in 64 bytes.
struct TwoBitGroup {
  TwoBitGroup(Block quants, std::size_t group)
      : bytes(quants + group / 8 * 32 + group % 2 * 16), shift(group / 2 % 4 * 2) {}

  [[nodiscard]] int operator[](std::size_t index) const { return bytes[index] >> shift & 3; }

  const std::uint8_t* bytes;
  std::size_t shift;
};

// scales[16], q[64], d, dmin
void decode_q2_k(Block block, Values to) {
  const float d = half_at(block + 80);
  const float dmin = half_at(block + 82);
  for (std::size_t group = 0; group < 16; ++group, to += 16) {
    const float scale = d * real(block[group] & 15);
    const float minimum = dmin * real(block[group] >> 4);
    const TwoBitGroup quants(block + 16, group);
    for (std::size_t index = 0; index < 16; ++index) to[index] = scale * real(quants[index]) - minimum;
  }
}

// high[32], q[64], scales[12], d
void decode_q3_k(Block block, Values to) {
  const float d = half_at(block + 108);
  for (std::size_t group = 0; group < 16; ++group, to += 16) {
    const int low_scale = block[96 + group % 8] >> (group / 8 * 4) & 15;
    const int high_scale = block[104 + group % 4] >> (group / 4 * 2) & 3;
    const float scale = d * real(low_scale + 16 * high_scale - 32);
    const TwoBitGroup quants(block + 32, group);
    Block high = block + group % 2 * 16;
    for (std::size_t index = 0; index < 16; ++index) {
      to[index] = scale * real(quants[index] - 4 + 4 * (high[index] >> (group / 2) & 1));
    }
  }
}

// d, dmin, scales[12], in q5_k high[32], q[128]
template <bool has_fifth_bit>
void decode_q4_k_or_q5_k(Block block, Values to) {
  const float d = half_at(block);
  const float dmin = half_at(block + 2);
  Block packed = block + 4;
  for (std::size_t group = 0; group < 8; ++group, to += 32) {
    const float scale =
        d * real(group < 4 ? packed[group] & 63 : (packed[group + 4] & 15) + 16 * (packed[group - 4] >> 6));
    const float minimum =
        dmin * real(group < 4 ? packed[group + 4] & 63 : (packed[group + 4] >> 4) + 16 * (packed[group] >> 6));
    Block quants = block + (has_fifth_bit ? 48 : 16) + group / 2 * 32;
    for (std::size_t index = 0; index < 32; ++index) {
      const int fifth = has_fifth_bit ? 16 * (block[16 + index] >> group & 1) : 0;
      to[index] = scale * real((quants[index] >> (group % 2 * 4) & 15) + fifth) - minimum;
    }
  }
}

// low[128], high[64], i8 scales[16], d
void decode_q6_k(Block block, Values to) {
  const float d = half_at(block + 208);
  for (std::size_t group = 0; group < 16; ++group, to += 16) {
    const float scale = d * real(signed_byte(block[192 + group]));
    Block low = block + group / 8 * 64 + group % 4 * 16;
    const TwoBitGroup high(block + 128, group);
    for (std::size_t index = 0; index < 16; ++index) {
      to[index] = scale * real((low[index] >> (group / 4 % 2 * 4) & 15) + 16 * high[index] - 32);
    }
  }
}

using Levels = std::array<float, 16>;

constexpr Levels nonlinear_levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
constexpr Levels doubled_e2m1_levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

void look_up_nibbles(Block quants, Values to, float scale, const Levels& levels) {
  each_nibble(quants, to, [&](int quant) { return scale * levels[static_cast<std::size_t>(quant)]; });
}

// d, q[16]
void decode_iq4_nl(Block block, Values to) { look_up_nibbles(block + 2, to, half_at(block), nonlinear_levels); }

// d, u16 high scales, low scales[4], q[128]
void decode_iq4_xs(Block block, Values to) {
  const float d = half_at(block);
  const int high = block[2] | block[3] << 8;
  for (std::size_t group = 0; group < 8; ++group) {
    const int scale = (block[4 + group / 2] >> (group % 2 * 4) & 15) + 16 * (high >> (2 * group) & 3) - 32;
    look_up_nibbles(block + 8 + 16 * group, to + 32 * group, d * real(scale), nonlinear_levels);
  }
}

// u8 exponent, q[16]. The scale is 2^(exponent - 128), which is subnormal for the lowest two.
void decode_mxfp4(Block block, Values to) {
  const std::uint32_t exponent = block[0];
  const auto scale = std::bit_cast<float>(exponent < 2 ? 0x20'0000U << exponent : (exponent - 1) << 23);
  look_up_nibbles(block + 1, to, scale, doubled_e2m1_levels);
}

/// Each byte is a fraction in base 3. The first digits of all bytes come first, then the second, and so on.
template <std::size_t bytes, std::size_t digits>
void decode_trits(Block quants, Values to, float d) {
  int power = 1;
  for (std::size_t digit = 0; digit < digits; ++digit, power *= 3) {
    for (std::size_t index = 0; index < bytes; ++index) {
      to[digit * bytes + index] = d * real(((quants[index] * power & 255) * 3 >> 8) - 1);
    }
  }
}

// q[32], q[16], q[4], d
void decode_tq1_0(Block block, Values to) {
  const float d = half_at(block + 52);
  decode_trits<32, 5>(block, to, d);
  decode_trits<16, 5>(block + 32, to + 160, d);
  decode_trits<4, 4>(block + 48, to + 240, d);
}

// q[64], d
void decode_tq2_0(Block block, Values to) {
  const float d = half_at(block + 64);
  for (std::size_t group = 0; group < 16; ++group, to += 16) {
    const TwoBitGroup quants(block, group);
    for (std::size_t index = 0; index < 16; ++index) to[index] = d * real(quants[index] - 1);
  }
}

// d, q[16], four quants to a byte from its low bits up
void decode_q2_0(Block block, Values to) {
  const float d = half_at(block);
  for (std::size_t index = 0; index < 64; ++index)
    to[index] = real((block[2 + index / 4] >> (index % 4 * 2) & 3) - 1) * d;
}

using BlockDecoder = void (*)(Block block, Values to);

BlockDecoder find_block_decoder(DType dtype) {
  switch (dtype) {
    case DType::q4_0: return decode_q4_0;
    case DType::q4_1: return decode_q4_1;
    case DType::q5_0: return decode_q5_0;
    case DType::q5_1: return decode_q5_1;
    case DType::q8_0: return decode_q8_0;
    case DType::q2_k: return decode_q2_k;
    case DType::q3_k: return decode_q3_k;
    case DType::q4_k: return decode_q4_k_or_q5_k<false>;
    case DType::q5_k: return decode_q4_k_or_q5_k<true>;
    case DType::q6_k: return decode_q6_k;
    case DType::iq4_nl: return decode_iq4_nl;
    case DType::iq4_xs: return decode_iq4_xs;
    case DType::mxfp4: return decode_mxfp4;
    case DType::tq1_0: return decode_tq1_0;
    case DType::tq2_0: return decode_tq2_0;
    case DType::q2_0: return decode_q2_0;
    default: return nullptr;
  }
}

}  // namespace

bool can_dequantize(DType dtype) { return find_block_decoder(dtype) != nullptr; }

void dequantize(DType dtype, const std::byte* from, std::byte* to, std::size_t count) {
  const BlockDecoder decode = find_block_decoder(dtype);
  const DTypeInfo& type = info(dtype);
  assert(decode != nullptr && count % type.block_elements == 0);
  // The output may be unaligned, so values gather here first.
  std::array<float, 1024> values;
  for (std::size_t done = 0; done < count; done += values.size()) {
    const std::size_t step = std::min(values.size(), count - done);
    for (std::size_t index = 0; index < step; index += type.block_elements, from += type.block_bytes) {
      decode(reinterpret_cast<const std::uint8_t*>(from), &values[index]);
    }
    std::memcpy(to + done * sizeof(float), values.data(), step * sizeof(float));
  }
}

}  // namespace tensorctl
