#include "formats/bigdl/md5.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/checked.h"

namespace tensorctl::bigdl {

void Md5::add_block(const std::byte* block) {
  static const auto sines = [] {
    std::array<std::uint32_t, 64> table{};
    for (std::size_t step = 0; step < table.size(); ++step) {
      table[step] = static_cast<std::uint32_t>(std::abs(std::sin(static_cast<double>(step + 1))) * 0x1p32);
    }
    return table;
  }();
  constexpr std::array rotations = {7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21};
  auto [a, b, c, d] = state_;
#pragma GCC unroll 64
  for (std::size_t step = 0; step < 64; ++step) {
    const std::size_t round = step / 16;
    const std::array mixes = {d ^ (b & (c ^ d)), (d & b) + (~d & c), b ^ c ^ d, c ^ (b | ~d)};
    const std::array words = {step, 5 * step + 1, 3 * step + 5, 7 * step};
    const std::uint32_t sum =
        a + sines[step] + load_unaligned<std::uint32_t>(block + words[round] % 16 * 4) + mixes[round];
    a = std::exchange(d, std::exchange(c, b));
    b += std::rotl(sum, rotations[round * 4 + step % 4]);
  }
  state_ = {state_[0] + a, state_[1] + b, state_[2] + c, state_[3] + d};
}

void Md5::add(Bytes bytes) {
  while (!bytes.empty()) {
    const std::size_t filled = size_ % pending_.size();
    const std::size_t taken = std::min(pending_.size() - filled, bytes.size());
    if (taken != pending_.size()) std::memcpy(&pending_[filled], bytes.data(), taken);
    if (filled + taken == pending_.size()) add_block(filled == 0 ? bytes.data() : pending_.data());
    size_ += taken;
    bytes = bytes.subspan(taken);
  }
}

std::string Md5::digest() {
  std::string ending = "\x80" + std::string(gap_to_multiple(size_ + 9, pending_.size()), '\0');
  append_little_endian(ending, size_ * 8);
  add(as_bytes(ending));
  return std::string(as_text(std::as_bytes(std::span(state_))));
}

}  // namespace tensorctl::bigdl
