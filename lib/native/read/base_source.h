// The seam between an incremental file and the earlier bytes that its deltas are applied to.
#pragma once

#include <functional>
#include <memory>

#include "native/layout.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl {
namespace native {

/// Offsets are those of chunks in their streams. Safe to use from many threads.
class BaseSource {
 public:
  BaseSource() = default;
  BaseSource(const BaseSource&) = delete;
  BaseSource& operator=(const BaseSource&) = delete;
  virtual ~BaseSource() = default;

  /// Throws Error: corrupt (the base has changed), not_found, and what reading the base throws.
  virtual void read(std::size_t stream, std::uint64_t offset, std::uint64_t expected_checksum,
                    MutableBytes into) const = 0;
  /// Turns what read() gave into the chunk's own bytes.
  virtual void apply(std::size_t /*stream*/, std::uint64_t /*offset*/, const DeltaEncoding& delta,
                     const std::optional<PlaneEncoding>& planes, Bytes stored, MutableBytes bytes) const {
    apply_delta(stored, delta, planes, bytes);
  }
  virtual void will_read(std::size_t stream, std::uint64_t offset, std::uint64_t byte_size) const = 0;
  [[nodiscard]] virtual bool is_sequential(std::size_t stream) const = 0;
  virtual void release_caches(std::size_t stream) const = 0;
  /// Called once, before any read, with the tensors of the incremental file.
  virtual void learn_tensors(const Checkpoint& /*file*/) {}
};

using OpenBaseSource = std::function<std::unique_ptr<BaseSource>()>;

}  // namespace native

class BaseSupplier {
 public:
  BaseSupplier() = default;
  BaseSupplier(const BaseSupplier&) = delete;
  BaseSupplier& operator=(const BaseSupplier&) = delete;
  virtual ~BaseSupplier() = default;

  /// Called for each incremental file of a checkpoint, perhaps on several threads. `open_real` opens the base that the
  /// file names.
  [[nodiscard]] virtual std::unique_ptr<native::BaseSource> supply(std::span<const native::Stream> streams,
                                                                   native::OpenBaseSource open_real) = 0;
};

}  // namespace tensorctl
