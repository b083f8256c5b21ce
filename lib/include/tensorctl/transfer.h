// Moves many tensors into or out of memory at once, on all threads, verified as they are read.
#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "tensorctl/cuda.h"
#include "tensorctl/load_options.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

/// Where transfer() puts values: host memory, or a device behind staging buffers. It is called from many threads, for
/// pieces of about a MiB in no particular order. `tensor` counts from 0, and `offset` is in the tensor's bytes.
class TransferTarget {
 public:
  TransferTarget() = default;
  TransferTarget(const TransferTarget&) = delete;
  TransferTarget& operator=(const TransferTarget&) = delete;
  virtual ~TransferTarget() = default;

  /// The memory to read a piece into.
  [[nodiscard]] virtual MutableBytes buffer_for(std::size_t tensor, std::uint64_t offset, std::size_t byte_size) = 0;
  /// That memory, once it is filled. The library does not touch it again.
  virtual void take(std::size_t /*tensor*/, std::uint64_t /*offset*/, Bytes /*piece*/) {}
};

/// Gives the target the row-major values of each tensor, as content_of() has them. Some formats have one checksum for a
/// whole tensor, so the pieces count as verified only once this returns. Throws what reading throws.
void transfer(std::span<const Tensor> tensors, TransferTarget& target, unsigned threads = 0);

/// The same into host memory. Throws Error (invalid_argument) unless each buffer has the size of its tensor.
void transfer(std::span<const Tensor> tensors, std::span<const MutableBytes> buffers, unsigned threads = 0);

/// Memory of a GPU that the caller owns, with an address for each tensor.
class DeviceTarget final : public TransferTarget {
 public:
  DeviceTarget(cuda::Queue queue, std::vector<cuda::Address> addresses)
      : upload_(queue), addresses_(std::move(addresses)) {}

  [[nodiscard]] MutableBytes buffer_for(std::size_t tensor, std::uint64_t offset, std::size_t byte_size) override {
    return upload_.buffer_for(addresses_.at(tensor) + offset, byte_size);
  }
  void take(std::size_t /*tensor*/, std::uint64_t /*offset*/, Bytes /*piece*/) override { upload_.send(); }
  /// Call it after the transfer. It returns once all values are on the device.
  void finish() { upload_.finish(); }

 private:
  cuda::Upload upload_;
  std::vector<cuda::Address> addresses_;
};

/// What must be in memory for some dense tensors with elements to keep their strides and ties.
struct ViewedBlocks {
  /// The viewed part of each distinct storage, as a tensor of bytes that is named after its first user.
  std::vector<Tensor> blocks;
  /// For each tensor: its block, and the offset of its first element there.
  std::vector<std::pair<std::size_t, std::uint64_t>> places;
};

[[nodiscard]] ViewedBlocks find_viewed_blocks(std::span<const Tensor> tensors);

/// For LoadOptions::mappings.
[[nodiscard]] std::shared_ptr<Mappings> make_mappings();

struct MemoryBlock {
  MutableBytes bytes{};
  std::shared_ptr<void> owner{};
};

struct Materialized {
  /// One for each distinct storage. None overlaps another, and writing to one never reaches a file.
  std::vector<MemoryBlock> blocks;
  /// For each tensor: its block, and the offset of its first element there.
  std::vector<std::pair<std::size_t, std::uint64_t>> places;
};

struct MaterializeOptions {
  /// Verified bytes that lie in one of these are not copied: they become pages that are copied when first written.
  const Mappings* mappings = nullptr;
  /// Nothing will read through the mappings again, so their own pages can be handed out.
  bool is_last_use = false;
  /// Also check a checksum that covers more than was read, by reading the rest.
  bool confirms_reads = true;
  unsigned threads = 0;
};

/// Brings the viewed part of each storage into writable memory, keeping strides and ties. The tensors are dense, and
/// have elements. Throws what reading throws.
[[nodiscard]] Materialized materialize(std::span<const Tensor> tensors, const MaterializeOptions& options = {});

/// Memory that one snapshot leaves to the next, since clearing fresh pages takes longer than filling them. Meanwhile
/// the system may take it back. Safe to use from several threads, and snapshots may outlive it.
class SnapshotMemory {
 public:
  SnapshotMemory();

  /// Uninitialised. It is left to a later call once its owner is gone. Throws std::bad_alloc.
  [[nodiscard]] MemoryBlock take(std::size_t byte_size) const;

 private:
  struct Spare;
  std::shared_ptr<Spare> spare_;
};

/// The same tensors, with their ties, on copies of the bytes that saving them would read.
[[nodiscard]] std::vector<Tensor> snapshot(std::vector<Tensor> tensors, unsigned threads = 0);
[[nodiscard]] std::vector<Tensor> snapshot(std::vector<Tensor> tensors, const SnapshotMemory& memory,
                                           unsigned threads = 0);

}  // namespace tensorctl
