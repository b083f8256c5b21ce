// Scans tensors straight into the buffers of a target.
#include "tensorctl/transfer.h"

#include <algorithm>

#include "core/checked.h"
#include "core/fail.h"
#include "core/storages.h"
#include "pipeline/scan.h"
#include "tensorctl/content.h"
#include "tensorctl/storage_manager.h"
#include "transfer/host_memory.h"

namespace tensorctl {
namespace {

/// A scan asks a storage for its bytes in place before it takes a buffer of its own. This answers by reading them into
/// the target's, so that they are copied once.
class ReadIntoTarget final : public DerivedStorage {
 public:
  ReadIntoTarget(const StoragePtr& from, TransferTarget& target, std::size_t index)
      : DerivedStorage(from, from->size()), target_(target), index_(index) {}

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    source().read(offset, into);
    const MutableBytes buffer = target_.buffer_for(index_, offset, into.size());
    std::copy(into.begin(), into.end(), buffer.begin());
    target_.take(index_, offset, buffer);
  }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    const MutableBytes buffer = target_.buffer_for(index_, offset, byte_size);
    source().read(offset, buffer);
    target_.take(index_, offset, buffer);
    return buffer.data();
  }

  TransferTarget& target_;
  std::size_t index_;
};

class HostTarget final : public TransferTarget {
 public:
  explicit HostTarget(std::span<const MutableBytes> buffers) : buffers_(buffers) {}

  [[nodiscard]] MutableBytes buffer_for(std::size_t tensor, std::uint64_t offset, std::size_t byte_size) override {
    return buffers_[tensor].subspan(offset, byte_size);
  }

 private:
  std::span<const MutableBytes> buffers_;
};

void transfer_items(std::vector<ScanItem> items, TransferTarget& target, unsigned threads) {
  for (std::size_t index = 0; index < items.size(); ++index)
    items[index].first.bytes = std::make_shared<ReadIntoTarget>(items[index].first.bytes, target, index);
  scan(items, {.threads = threads}, [](const Piece& /*piece*/) {});
}

}  // namespace

void transfer(std::span<const Tensor> tensors, TransferTarget& target, unsigned threads) {
  std::vector<ScanItem> items;
  items.reserve(tensors.size());
  for (const Tensor& tensor : tensors) items.push_back({tensor.name, {content_of(tensor)}});
  transfer_items(std::move(items), target, threads);
}

void transfer(std::span<const Tensor> tensors, std::span<const MutableBytes> buffers, unsigned threads) {
  const auto fits = [](const Tensor& tensor, MutableBytes buffer) { return tensor.byte_size() == buffer.size(); };
  if (!std::equal(tensors.begin(), tensors.end(), buffers.begin(), buffers.end(), fits))
    fail(ErrorCode::invalid_argument, "each tensor needs a buffer of its own size");
  HostTarget target(buffers);
  transfer(tensors, target, threads);
}

std::vector<Tensor> snapshot(std::vector<Tensor> tensors, unsigned threads) {
  return snapshot(std::move(tensors), SnapshotMemory(), threads);
}

std::vector<Tensor> snapshot(std::vector<Tensor> tensors, const SnapshotMemory& memory, unsigned threads) {
  std::vector<Tensor*> parts;
  for (Tensor& tensor : tensors) {
    if (!tensor.sparse) {
      parts.push_back(&tensor);
      continue;
    }
    const auto sparse = std::make_shared<Sparse>(*tensor.sparse);
    tensor.sparse = sparse;
    parts.insert(parts.end(), {&sparse->values, &sparse->indices});
    if (sparse->starts) parts.push_back(&*sparse->starts);
  }
  StorageManager manager;
  for (const Tensor* part : parts) manager.add(*part);
  StoragePlan plan = manager.flush({.find_equal_bytes = false});

  const auto room_for = [](const PlannedStorage& storage) {
    constexpr std::uint64_t alignment = 64;
    return checked_add(storage.bytes->size(), gap_to_multiple(storage.bytes->size(), alignment));
  };
  std::uint64_t total_bytes = 0;
  for (const PlannedStorage& storage : plan.storages) total_bytes = checked_add(total_bytes, room_for(storage));
  const MemoryBlock block = memory.take(total_bytes);

  std::vector<ScanItem> items;
  std::vector<MutableBytes> buffers;
  MutableBytes unused = block.bytes;
  for (const PlannedStorage& storage : plan.storages) {
    items.push_back({parts[storage.users.front()]->name, {storage.bytes, fresh_piece_bytes}});
    buffers.push_back(unused.first(storage.bytes->size()));
    unused = unused.subspan(room_for(storage));
    const StoragePtr copied = borrow_storage(buffers.back(), block.owner);
    for (const std::size_t user : storage.users) plan.tensors[user].storage = copied;
  }
  HostTarget target(buffers);
  transfer_items(std::move(items), target, threads);
  for (std::size_t index = 0; index < parts.size(); ++index) *parts[index] = std::move(plan.tensors[index]);
  return tensors;
}

}  // namespace tensorctl
