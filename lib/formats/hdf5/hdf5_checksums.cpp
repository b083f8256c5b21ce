// No library that we link has either.
#include "formats/hdf5/hdf5_checksums.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace tensorctl::hdf5 {

std::uint32_t lookup3(Bytes bytes) {
  constexpr std::array<int, 6> mixing_rotations = {4, 6, 8, 16, 19, 4};
  constexpr std::array<int, 7> final_rotations = {14, 11, 25, 16, 4, 14, 24};
  std::array<std::uint32_t, 3> state{};
  state.fill(0xdeadbeef + static_cast<std::uint32_t>(bytes.size()));
  if (bytes.empty()) return state[2];
  // Each step works on one of the three words, with the next and the one before it.
  while (true) {
    std::array<std::uint32_t, 3> words{};
    const std::size_t taken = std::min(bytes.size(), sizeof words);
    std::memcpy(words.data(), bytes.data(), taken);
    bytes = bytes.subspan(taken);
    for (std::size_t index = 0; index < 3; ++index) state[index] += words[index];
    if (bytes.empty()) break;
    for (std::size_t step = 0; step < mixing_rotations.size(); ++step) {
      std::uint32_t& before = state[(step + 2) % 3];
      state[step % 3] = (state[step % 3] - before) ^ std::rotl(before, mixing_rotations[step]);
      before += state[(step + 1) % 3];
    }
  }
  for (std::size_t step = 0; step < final_rotations.size(); ++step) {
    const std::uint32_t before = state[(step + 1) % 3];
    state[(step + 2) % 3] = (state[(step + 2) % 3] ^ before) - std::rotl(before, final_rotations[step]);
  }
  return state[2];
}

bool has_fletcher32(Bytes bytes, std::uint32_t stored) {
  constexpr std::uint64_t modulus = 0xffff;
  // The second sum of this many bytes stays far within 64 bits.
  constexpr std::size_t bytes_between_reductions = 1 << 20;
  std::uint64_t first = 0;
  std::uint64_t second = 0;
  // The words are big-endian, and an odd byte is padded.
  for (std::size_t index = 0; index < bytes.size(); index += 2) {
    first += std::to_integer<std::uint64_t>(bytes[index]) << 8;
    if (index + 1 < bytes.size()) first += std::to_integer<std::uint64_t>(bytes[index + 1]);
    second += first;
    if (index % bytes_between_reductions != 0) continue;
    first %= modulus;
    second %= modulus;
  }
  return first % modulus == (stored & 0xffff) % modulus && second % modulus == (stored >> 16) % modulus;
}

}  // namespace tensorctl::hdf5
