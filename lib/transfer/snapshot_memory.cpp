// Keeps the block of the last snapshot that ended.
#include <mutex>

#include "os/pages.h"
#include "tensorctl/transfer.h"
#include "transfer/host_memory.h"

namespace tensorctl {

struct SnapshotMemory::Spare {
  MemoryBlock exchange(MemoryBlock other) {
    const std::lock_guard lock(mutex);
    return std::exchange(block, std::move(other));
  }

  std::mutex mutex;
  MemoryBlock block;
};

SnapshotMemory::SnapshotMemory() : spare_(std::make_shared<Spare>()) {}

MemoryBlock SnapshotMemory::take(std::size_t byte_size) const {
  if (byte_size < least_bytes_in_pages) return allocate_block(byte_size);
  MemoryBlock block = spare_->exchange({});
  if (block.bytes.size() < byte_size) {
    // The old block goes first, so that the two are never held together.
    block = {};
    block = allocate_block(byte_size);
  } else {
    os::withdraw_pages(block.bytes);
  }
  const auto leave_to_next = [block, home = std::weak_ptr(spare_)](void* /*start*/) {
    const std::shared_ptr<Spare> spare = home.lock();
    if (!spare) return;
    os::offer_pages(block.bytes);
    spare->exchange(block);
  };
  return {block.bytes.first(byte_size), std::shared_ptr<void>(block.bytes.data(), leave_to_next)};
}

}  // namespace tensorctl
