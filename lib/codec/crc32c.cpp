// Computes and joins the CRCs of TensorFlow's bundles.
#include "codec/crc32c.h"

#include <array>
#include <bit>

#include "core/checked.h"

namespace tensorctl::tensorflow {
namespace {

// Polynomials are reflected: the top bit stands for 1, the next for x.
constexpr std::uint32_t polynomial = 0x82f6'3b78;
constexpr std::uint32_t mask_delta = 0xa282'ead8;

constexpr std::uint32_t times_x(std::uint32_t value) { return value >> 1 ^ (polynomial & (0 - (value & 1))); }

constexpr std::uint32_t multiply(std::uint32_t left, std::uint32_t right) {
  std::uint32_t product = 0;
  for (; left != 0; left <<= 1, right = times_x(right)) product ^= right & (0 - (left >> 31));
  return product;
}

/// What 1, 2, 4 ... zero bytes multiply a CRC by.
constexpr auto byte_shifts = [] {
  std::array<std::uint32_t, 64> powers{1U << 23};
  for (std::size_t bit = 1; bit < powers.size(); ++bit) powers[bit] = multiply(powers[bit - 1], powers[bit - 1]);
  return powers;
}();

/// For each byte value, followed by 0 to 7 zero bytes.
constexpr auto byte_tables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = times_x(crc);
      table[byte] = crc;
    }
  }
  return tables;
}();

#if defined(__x86_64__)
[[gnu::target("sse4.2,crc32")]] std::uint32_t hardware_crc32c(Bytes bytes) {
  std::uint64_t state = UINT32_MAX;
  // The instruction takes three cycles but can start in each, so long runs go in three lanes.
  if (const std::size_t lane = bytes.size() / 24 * 8; lane >= 4096) {
    std::uint64_t second = 0;
    std::uint64_t third = 0;
    for (std::size_t offset = 0; offset < lane; offset += 8) {
      state = __builtin_ia32_crc32di(state, load_unaligned<std::uint64_t>(&bytes[offset]));
      second = __builtin_ia32_crc32di(second, load_unaligned<std::uint64_t>(&bytes[lane + offset]));
      third = __builtin_ia32_crc32di(third, load_unaligned<std::uint64_t>(&bytes[2 * lane + offset]));
    }
    for (const std::uint64_t next : {second, third}) {
      state = combine_crc32c(static_cast<std::uint32_t>(state), static_cast<std::uint32_t>(next), lane);
    }
    bytes = bytes.subspan(3 * lane);
  }
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    state = __builtin_ia32_crc32di(state, load_unaligned<std::uint64_t>(bytes.data()));
  }
  auto crc = static_cast<std::uint32_t>(state);
  for (const std::byte byte : bytes) crc = __builtin_ia32_crc32qi(crc, static_cast<std::uint8_t>(byte));
  return ~crc;
}
#endif

}  // namespace

std::uint32_t portable_crc32c(Bytes bytes) {
  std::uint32_t crc = UINT32_MAX;
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    const std::uint64_t word = load_unaligned<std::uint64_t>(bytes.data()) ^ crc;
    crc = 0;
    for (std::size_t index = 0; index < 8; ++index) crc ^= byte_tables[7 - index][word >> (8 * index) & 255];
  }
  for (const std::byte byte : bytes) crc = crc >> 8 ^ byte_tables[0][(crc ^ static_cast<std::uint32_t>(byte)) & 255];
  return ~crc;
}

std::uint32_t crc32c(Bytes bytes) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("sse4.2")) return hardware_crc32c(bytes);
#endif
  return portable_crc32c(bytes);
}

std::uint32_t combine_crc32c(std::uint32_t first, std::uint32_t second, std::uint64_t second_size) {
  for (; second_size != 0; second_size &= second_size - 1) {
    first = multiply(first, byte_shifts[static_cast<std::size_t>(std::countr_zero(second_size))]);
  }
  return first ^ second;
}

std::uint32_t masked(std::uint32_t crc) { return std::rotr(crc, 15) + mask_delta; }
std::uint32_t unmasked(std::uint32_t stored) { return std::rotl(stored - mask_delta, 15); }

}  // namespace tensorctl::tensorflow
