// One GPU as we use it: its context, a side stream, and pinned memory.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "cuda/driver.h"

namespace tensorctl::cuda {

inline constexpr std::size_t slot_bytes = std::size_t{1} << 20;

class Device;

/// Makes a device's context the thread's for a while, so that the caller's own is left as it was.
class InContext {
 public:
  explicit InContext(const Device& device);
  /// For destructors, which go on whatever the driver says.
  InContext(const Device& device, std::nothrow_t /*tag*/);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();

 private:
  Status status_;
  int capture_mode_;
};

class PinnedBlock {
 public:
  PinnedBlock(const Device& device, std::size_t byte_size);
  PinnedBlock(const PinnedBlock&) = delete;
  PinnedBlock& operator=(const PinnedBlock&) = delete;
  ~PinnedBlock();

  [[nodiscard]] MutableBytes bytes() const { return bytes_; }

 private:
  const Device& device_;
  MutableBytes bytes_;
};

/// Pinned buffers of slot_bytes, lent in turn. Callers of its methods are in the device's context.
class Pool {
 public:
  struct Slot {
    MutableBytes bytes;
    /// Follows the last copy that uses the bytes.
    Handle event = nullptr;
  };

  explicit Pool(const Device& device);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  /// The one that was given back longest ago, once its copies are done. Waits if all are lent.
  [[nodiscard]] Slot borrow();
  void give_back(Slot slot);

 private:
  const Device& device_;
  PinnedBlock memory_;
  std::vector<Handle> events_;
  std::mutex mutex_;
  std::condition_variable given_back_;
  std::deque<Slot> free_;
};

/// Lives as long as the process, as the primary context does. Safe to use from many threads.
class Device {
 public:
  [[nodiscard]] static Device& numbered(int ordinal);
  static void release_memory_of_all();

  [[nodiscard]] Handle context() const { return context_; }
  /// It never waits for the default stream by itself, nor that for it.
  [[nodiscard]] Handle stream() const { return stream_; }
  /// Puts the side stream behind all that is queued on the caller's.
  void wait_for(Handle callers_stream) const;
  [[nodiscard]] std::shared_ptr<Pool> pool();
  /// A block of that size or more, which comes back for reuse when it is released.
  [[nodiscard]] std::shared_ptr<PinnedBlock> lend_block(std::size_t byte_size);
  /// What is in use now is freed when that use ends.
  void release_memory();

 private:
  explicit Device(int ordinal);

  Handle context_ = nullptr;
  Handle stream_ = nullptr;
  std::mutex mutex_;
  std::shared_ptr<Pool> pool_;
  /// Those that nobody else holds are free.
  std::vector<std::shared_ptr<PinnedBlock>> blocks_;
};

}  // namespace tensorctl::cuda
