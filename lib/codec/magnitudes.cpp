// Recodes a float's exponent together with its top mantissa bits, and back.
#include "codec/magnitudes.h"

#include <algorithm>
#include <array>

#include "core/checked.h"

namespace tensorctl {
namespace {

using Byte = std::uint8_t;

constexpr unsigned magnitude_count = 1024;
constexpr Byte rare_symbol = 255;
// In the mantissa plane, the two bits that go to the magnitude. In the rest they hold a part of a fourth value.
constexpr unsigned top_bits = 0x60;

const Byte* plain(Bytes bytes) { return reinterpret_cast<const Byte*>(bytes.data()); }
Byte* plain(MutableBytes bytes) { return reinterpret_cast<Byte*>(bytes.data()); }

std::uint16_t magnitude_of(Byte mantissa, Byte exponent) {
  return static_cast<std::uint16_t>(exponent * 4U + (mantissa & top_bits) / 32);
}

/// The first and the last magnitude that get a symbol.
std::pair<std::uint16_t, std::uint16_t> usual_magnitudes(const Byte* mantissas, const Byte* exponents,
                                                         std::size_t count) {
  std::array<std::uint32_t, magnitude_count> counts{};
  const std::size_t step = count > (1U << 17U) ? 3 : 1;
  for (std::size_t index = 0; index < count; index += step) ++counts[magnitude_of(mantissas[index], exponents[index])];
  const auto commonest = static_cast<unsigned>(std::max_element(counts.begin(), counts.end()) - counts.begin());
  unsigned first = commonest;
  unsigned last = commonest;
  for (unsigned magnitude = commonest - std::min(commonest, 190U);
       magnitude < std::min(magnitude_count, commonest + 64); ++magnitude) {
    if (counts[magnitude] * step * 8192 < count) continue;
    first = std::min(first, magnitude);
    last = std::max(last, magnitude);
  }
  return {first, last};
}

template <class Visit>
void for_each_rare(const Byte* symbols, std::size_t count, const Visit& visit) {
  for (std::size_t index = 0; index < count; ++index) {
    const void* found = std::memchr(symbols + index, rare_symbol, count - index);
    if (found == nullptr) return;
    index = static_cast<std::size_t>(static_cast<const Byte*>(found) - symbols);
    visit(index);
  }
}

}  // namespace

std::optional<Magnitudes> code_magnitudes(Bytes mantissas, Bytes exponents, MutableBytes room) {
  const std::size_t count = mantissas.size();
  const std::size_t quarter = count / 4;
  if (count % 4 != 0) return std::nullopt;
  const Byte* low = plain(mantissas);
  const Byte* high = plain(exponents);
  const auto [first, last] = usual_magnitudes(low, high, count);

  Byte* symbols = plain(room);
  const auto widest = static_cast<std::uint16_t>(last - first);
  for (std::size_t index = 0; index < count; ++index) {
    const auto symbol = static_cast<std::uint16_t>(magnitude_of(low[index], high[index]) - first);
    symbols[index] = symbol <= widest ? static_cast<Byte>(symbol) : rare_symbol;
  }
  const std::size_t rare_bytes = 2 * (1 + static_cast<std::size_t>(std::count(symbols, symbols + count, rare_symbol)));
  if (rare_bytes > quarter) return std::nullopt;

  for (unsigned part = 0; part < 3; ++part) {
    Byte* rest = symbols + count + part * quarter;
    for (std::size_t index = 0; index < quarter; ++index) {
      const unsigned fourth = low[3 * quarter + index];
      const unsigned six_bits = (fourth & 0x1FU) | (fourth >> 2U & 0x20U);
      rest[index] =
          static_cast<Byte>((low[part * quarter + index] & ~top_bits) | (six_bits << (5 - 2 * part) & top_bits));
    }
  }
  const MutableBytes rare = room.subspan(count + 3 * quarter, rare_bytes);
  std::byte* next = rare.data();
  store_unaligned(next, first);
  for_each_rare(symbols, count,
                [&](std::size_t index) { store_unaligned(next += 2, magnitude_of(low[index], high[index])); });
  return Magnitudes{room.subspan(count, 3 * quarter), room.first(count), rare};
}

void restore_magnitudes(const Magnitudes& coded, MutableBytes mantissas, MutableBytes exponents) {
  const std::size_t count = mantissas.size();
  const std::size_t quarter = count / 4;
  const Byte* rest = plain(coded.rest);
  const Byte* symbols = plain(coded.symbols);
  Byte* low = plain(mantissas);
  Byte* high = plain(exponents);
  std::copy_n(rest, 3 * quarter, low);
  for (std::size_t index = 0; index < quarter; ++index) {
    const unsigned six_bits = (rest[index] & top_bits) >> 5U | (rest[quarter + index] & top_bits) >> 3U |
                              (rest[2 * quarter + index] & top_bits) >> 1U;
    low[3 * quarter + index] = static_cast<Byte>((six_bits & 0x1FU) | (six_bits & 0x20U) << 2U);
  }

  const auto put = [low, high](std::size_t index, std::uint16_t magnitude) {
    low[index] = static_cast<Byte>((low[index] & ~top_bits) | (magnitude * 32U & top_bits));
    high[index] = static_cast<Byte>(magnitude / 4);
  };
  ByteReader rare(coded.rare, "the list of rare magnitudes");
  const auto first = rare.read<std::uint16_t>();
  for (std::size_t index = 0; index < count; ++index) put(index, static_cast<std::uint16_t>(symbols[index] + first));
  for_each_rare(symbols, count, [&](std::size_t index) { put(index, rare.read<std::uint16_t>()); });
  if (rare.remaining() != 0) fail(ErrorCode::corrupt, "a compressed chunk has more rare magnitudes than it uses");
}

}  // namespace tensorctl
