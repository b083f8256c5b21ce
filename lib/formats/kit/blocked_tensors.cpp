// Puts a storage that fails in the place of the values, and says so in the notes.
#include "formats/kit/blocked_tensors.h"

#include <algorithm>

#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl {

Tensor BlockedTensors::block(Tensor described, Error cause) {
  constexpr std::size_t most_notes = 8;
  if (cause.code() == ErrorCode::limit || cause.code() == ErrorCode::io) throw std::move(cause);
  if (++count_ <= most_notes)
    notes_.push_back(text("{} cannot be read, and can be excluded: {}", quote(described.name), cause.detail()));
  cause.add_file(label_);
  cause.set_remedy(Remedy::exclude);
  Tensor blocked{.name = std::move(described.name), .dtype = described.dtype, .shape = std::move(described.shape)};
  // Without bytes of a known size, nothing would ever read it.
  if (blocked.dtype == DType::string || blocked.element_count() == 0) {
    blocked.dtype = DType::u8;
    blocked.shape = {static_cast<std::int64_t>(std::max<std::uint64_t>(blocked.element_count(), 1))};
  }
  blocked.storage = unreadable_storage(byte_size(blocked.dtype, blocked.shape), std::move(cause));
  return blocked;
}

Tensor BlockedTensors::block_bytes(std::string name, std::uint64_t byte_size, Error cause) {
  const auto count = static_cast<std::int64_t>(std::min(byte_size, max_size));
  return block({.name = std::move(name), .dtype = DType::u8, .shape = {count}}, std::move(cause));
}

void BlockedTensors::describe(Origin& origin) const {
  origin.notes.insert(origin.notes.end(), notes_.begin(), notes_.end());
  if (count_ > notes_.size()) origin.notes.push_back(text("{} in all cannot be read", count_text(count_, "tensor")));
}

}  // namespace tensorctl
