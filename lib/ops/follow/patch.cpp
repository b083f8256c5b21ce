// Compares word by word, without a branch that depends on the values.
#include "ops/follow/patch.h"

#include <algorithm>
#include <cstring>

#include "core/buffer.h"
#include "core/checked.h"

namespace tensorctl {
namespace {

using Word = std::uint64_t;

}  // namespace

Patch::Patch(Bytes old_bytes, Bytes new_bytes) {
  if (new_bytes.empty() || std::memcmp(old_bytes.data(), new_bytes.data(), new_bytes.size()) == 0) return;
  const std::size_t words = new_bytes.size() / sizeof(Word);
  Scratch scratch;
  std::byte* found = scratch.resize((words + 1) * sizeof(std::uint32_t)).data();
  const std::byte* before = old_bytes.data();
  const std::byte* after = new_bytes.data();
  std::size_t count = 0;
  for (std::size_t word = 0; word < words; ++word) {
    store_unaligned(found + count * sizeof(std::uint32_t), static_cast<std::uint32_t>(word));
    const bool differs =
        load_unaligned<Word>(before + word * sizeof(Word)) != load_unaligned<Word>(after + word * sizeof(Word));
    count += static_cast<std::size_t>(differs);
  }
  const std::size_t covered = words * sizeof(Word);
  if (count > words / 2 || std::memcmp(before + covered, after + covered, new_bytes.size() - covered) != 0) {
    bytes_.assign(new_bytes.begin(), new_bytes.end());
    return;
  }
  places_.resize(count);
  std::memcpy(places_.data(), found, count * sizeof(std::uint32_t));
  bytes_.resize(count * sizeof(Word));
  for (std::size_t index = 0; index < count; ++index)
    std::memcpy(&bytes_[index * sizeof(Word)], after + places_[index] * sizeof(Word), sizeof(Word));
}

void Patch::write_to(MutableBytes piece) const {
  if (is_whole()) std::copy(bytes_.begin(), bytes_.end(), piece.begin());
  for (std::size_t index = 0; index < places_.size(); ++index)
    std::memcpy(piece.data() + places_[index] * sizeof(Word), &bytes_[index * sizeof(Word)], sizeof(Word));
}

}  // namespace tensorctl
