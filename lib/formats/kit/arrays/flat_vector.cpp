// Takes only the storages that a range touches, so that reading it checks no others.
#include "formats/kit/arrays/flat_vector.h"

#include <algorithm>

#include "core/checked.h"

namespace tensorctl {

void FlatVector::append(StoragePtr bytes) {
  if (bytes->size() == 0) return;
  const std::uint64_t offset = std::exchange(size_, checked_add(size_, bytes->size()));
  parts_.push_back({offset, std::move(bytes), {}});
}

void FlatVector::append_range(const FlatVector& other, std::uint64_t offset, std::uint64_t byte_size) {
  const std::uint64_t end = offset + byte_size;
  auto part = std::partition_point(other.parts_.begin(), other.parts_.end(),
                                   [&](const StoragePart& each) { return each.offset + each.bytes->size() <= offset; });
  for (; part != other.parts_.end() && part->offset < end; ++part) {
    const std::uint64_t from = std::max(offset, part->offset);
    append(slice_storage(part->bytes, from - part->offset, std::min(end, part->offset + part->bytes->size()) - from));
  }
}

StoragePtr FlatVector::joined(const std::string& tensor_name) && {
  if (parts_.empty()) return nullptr;
  if (parts_.size() == 1) return slice_storage(parts_.front().bytes, 0, size_);
  for (StoragePart& part : parts_) part.tensor_name = tensor_name;
  return join_storages(std::move(parts_), size_);
}

}  // namespace tensorctl
