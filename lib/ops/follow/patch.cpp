// Finds the words that differ with vectors, and keeps only those.
#include "ops/follow/patch.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "numeric/kernels.h"

namespace tensorctl {
namespace {

using Word = std::uint64_t;

}  // namespace

Patch::Patch(Bytes old_bytes, Bytes new_bytes) {
  if (new_bytes.empty()) return;
  constexpr std::size_t words_in_group = 64;
  std::vector<std::uint64_t> masks(new_bytes.size() / sizeof(Word) / words_in_group);
  kernels().compare.mark_unequal_words(old_bytes.data(), new_bytes.data(), masks.size(), masks.data());
  std::size_t count = 0;
  for (const std::uint64_t mask : masks) count += mask == 0 ? 0 : static_cast<std::size_t>(std::popcount(mask));
  const std::size_t words = masks.size() * words_in_group;
  const Bytes rest = new_bytes.subspan(words * sizeof(Word));
  if (count > words / 2 || !std::equal(rest.begin(), rest.end(), old_bytes.last(rest.size()).begin())) {
    bytes_.assign(new_bytes.begin(), new_bytes.end());
    return;
  }
  places_.resize(count);
  bytes_.resize(count * sizeof(Word));
  std::uint32_t* place = places_.data();
  std::byte* value = bytes_.data();
  for (std::size_t group = 0; group < masks.size(); ++group) {
    for (std::uint64_t mask = masks[group]; mask != 0; mask &= mask - 1, value += sizeof(Word)) {
      const std::size_t word = group * words_in_group + static_cast<std::size_t>(std::countr_zero(mask));
      *place++ = static_cast<std::uint32_t>(word);
      std::memcpy(value, &new_bytes[word * sizeof(Word)], sizeof(Word));
    }
  }
}

void Patch::write_to(MutableBytes piece) const {
  if (is_whole()) std::copy(bytes_.begin(), bytes_.end(), piece.begin());
  // Each word is likely to miss the cache, at a distance that the processor cannot guess.
  constexpr std::size_t words_ahead = 48;
  std::byte* const target = piece.data();
  const std::span<const std::uint32_t> places = places_;
  const std::byte* const words = bytes_.data();
  for (std::size_t index = 0; index < places.size(); ++index) {
    __builtin_prefetch(target + places[std::min(index + words_ahead, places.size() - 1)] * sizeof(Word), 1);
    std::memcpy(target + places[index] * sizeof(Word), words + index * sizeof(Word), sizeof(Word));
  }
}

}  // namespace tensorctl
