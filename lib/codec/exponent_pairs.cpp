// Packs two exponents into a byte, and back.
#include "codec/exponent_pairs.h"

#include <algorithm>
#include <array>

#include "core/checked.h"

namespace tensorctl {
namespace {

constexpr std::uint8_t nibble = 15;
constexpr std::size_t most_paired = std::size_t{1} << 24;

std::uint8_t largest_of(const std::uint8_t* values, std::size_t count, std::uint8_t less) {
  return kernels().planes.largest_byte(reinterpret_cast<const std::byte*>(values), count, less);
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
  kernels().planes.pair_nibbles(exponents.data(), exponents.data() + half, room.data(), half, first);
  return ExponentPairs{room.first(half), rare.first(used)};
}

void join_with_pairs(const std::byte* const* planes, const ExponentPairs& coded, PlaneLayout layout,
                     MutableBytes output) {
  ByteReader rare(coded.rare, "the list of rare exponents");
  const auto first = rare.read<std::uint8_t>();
  const std::size_t half = coded.pairs.size();
  for (const bool is_high : {false, true}) {
    const std::size_t start = is_high ? half : 0;
    std::array<const std::byte*, 4> parts{};
    for (std::size_t plane = 0; plane + 1 < layout.width; ++plane) parts[plane] = planes[plane] + start;
    parts[layout.width - 1] = coded.pairs.data();
    kernels().planes.join_nibbles(parts.data(), output.data() + start * layout.width, half, layout.width,
                                  {first, is_high});
  }
  restore_rare(rare, layout.width, output);
}

}  // namespace tensorctl
