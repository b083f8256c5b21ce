#include "codec/exponent_pairs.h"

#include <algorithm>
#include <array>

#include "core/checked.h"

namespace tensorctl {
namespace {

constexpr std::uint8_t nibble = 15;
constexpr std::size_t most_paired = std::size_t{1} << 24;

std::uint8_t largest_of(const std::uint8_t* values, std::size_t count, std::uint8_t less) {
  std::uint8_t largest = 0;
  for (std::size_t index = 0; index < count; ++index)
    largest = std::max(largest, static_cast<std::uint8_t>(values[index] - less));
  return largest;
}

/// The usual exponents end at the largest, unless that is an outlier.
std::uint8_t first_usual_exponent(const std::uint8_t* exponents, std::size_t count) {
  constexpr std::size_t stretches = 64;
  int sampled = 0;
  for (std::size_t start = 0; start < count; start += count / stretches + 1)
    sampled = std::max<int>(sampled, largest_of(exponents + start, std::min(stretches, count - start), 0));
  return static_cast<std::uint8_t>(std::max(0, std::min<int>(largest_of(exponents, count, 0), sampled + 1) - nibble));
}

void restore_rare(ByteReader rare, std::size_t width, MutableBytes output) {
  while (rare.remaining() != 0) {
    const auto entry = rare.read<std::uint32_t>();
    const std::size_t end = (std::size_t{entry >> 8U} + 1) * width;
    if (end > output.size()) fail(ErrorCode::corrupt, "a rare exponent lies outside its compressed chunk");
    const unsigned sign_and_mantissa = load_unaligned<std::uint16_t>(&output[end - 2]) & 0x807FU;
    store_unaligned(&output[end - 2], static_cast<std::uint16_t>(sign_and_mantissa | (entry & 0xFFU) << 7U));
  }
}

}  // namespace

std::optional<ExponentPairs> pair_exponents(Bytes exponents, MutableBytes room) {
  const std::size_t count = exponents.size();
  const std::size_t half = count / 2;
  if (count == 0 || count % 2 != 0 || count > most_paired) return std::nullopt;
  const auto* values = reinterpret_cast<const std::uint8_t*>(exponents.data());
  const std::uint8_t first = first_usual_exponent(values, count);

  // Past one in a thousand, the list would cost more than the pairs save.
  const MutableBytes rare = room.subspan(half, 1 + count / 1024 * sizeof(std::uint32_t));
  rare[0] = std::byte{first};
  std::size_t used = 1;
  constexpr std::size_t stretch = 256;
  for (std::size_t start = 0; start < count; start += stretch) {
    const std::size_t end = std::min(start + stretch, count);
    if (largest_of(values + start, end - start, first) <= nibble) continue;
    for (std::size_t index = start; index < end; ++index) {
      if (static_cast<std::uint8_t>(values[index] - first) <= nibble) continue;
      if (used == rare.size()) return std::nullopt;
      store_unaligned(&rare[used], static_cast<std::uint32_t>(index << 8U | values[index]));
      used += sizeof(std::uint32_t);
    }
  }
  auto* pairs = reinterpret_cast<std::uint8_t*>(room.data());
  for (std::size_t index = 0; index < half; ++index) {
    const auto low = static_cast<std::uint8_t>(values[index] - first);
    const auto high = static_cast<std::uint8_t>(values[half + index] - first);
    pairs[index] = static_cast<std::uint8_t>((low & nibble) | high << 4U);
  }
  return ExponentPairs{room.first(half), rare.first(used)};
}

void join_with_pairs(const std::byte* const* planes, const ExponentPairs& coded, PlaneLayout layout,
                     MutableBytes output) {
  ByteReader rare(coded.rare, "the list of rare exponents");
  const auto first = rare.read<std::uint8_t>();
  const std::size_t half = coded.pairs.size();
  // A tile at a time, so that the exponents never leave the nearest cache.
  constexpr std::size_t tile = 2048;
  alignas(64) std::array<std::array<std::uint8_t, tile>, 2> exponents;
  for (std::size_t start = 0; start < half; start += tile) {
    const std::size_t count = std::min(tile, half - start);
    const auto* pairs = reinterpret_cast<const std::uint8_t*>(coded.pairs.data()) + start;
    for (std::size_t index = 0; index < count; ++index) {
      exponents[0][index] = static_cast<std::uint8_t>(first + (pairs[index] & nibble));
      exponents[1][index] = static_cast<std::uint8_t>(first + (pairs[index] >> 4U));
    }
    for (std::size_t side = 0; side < 2; ++side) {
      const std::size_t element = side * half + start;
      std::array<const std::byte*, 4> parts{};
      for (std::size_t plane = 0; plane + 1 < layout.width; ++plane) parts[plane] = planes[plane] + element;
      parts[layout.width - 1] = reinterpret_cast<const std::byte*>(exponents[side].data());
      kernels().planes.join(parts.data(), &output[element * layout.width], count, layout);
    }
  }
  restore_rare(rare, layout.width, output);
}

}  // namespace tensorctl
