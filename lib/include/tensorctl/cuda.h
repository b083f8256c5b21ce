// Memory of NVIDIA GPUs as a source and a target of tensors. The driver is loaded at first use, so nothing here needs a
// toolkit to build. All of it throws Error: unsupported (no driver), not_found (no such device), io (the driver
// failed).
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tensorctl/storage.h"

namespace tensorctl::cuda {

/// Where the caller's own work on the memory runs. Copies start after all that is queued there when they are set up.
struct Queue {
  /// Its primary context is used, as by the CUDA runtime and PyTorch.
  int device = 0;
  /// A CUstream or cudaStream_t. Null is the default stream.
  void* stream = nullptr;
};

using Address = std::uint64_t;

struct Range {
  Address address = 0;
  std::uint64_t byte_size = 0;
};

/// Moves pieces to the device through one bounded pool of pinned buffers, while the next ones are being filled.
/// Neighbouring small pieces travel in one copy. buffer_for() and send() may be called from up to 32 threads.
class Upload {
 public:
  explicit Upload(Queue queue);
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;
  /// Without a finish() that succeeded, it waits for the copies under way and frees the pool.
  ~Upload();

  /// The memory to fill with the piece for `address`. A thread has one at a time. Above 1 MiB it costs another copy.
  [[nodiscard]] MutableBytes buffer_for(Address address, std::size_t byte_size);
  /// Sends the calling thread's.
  void send();
  /// Returns once all pieces are on the device, where any stream may then use them.
  void finish();

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Returns once all that is queued there is done. Call it before a borrow_storage() is read.
void synchronize(Queue queue);

/// Reads device memory on demand, through the pool and on a side stream. The memory must stay unchanged meanwhile.
[[nodiscard]] StoragePtr borrow_storage(int device, Range range, std::shared_ptr<const void> owner = nullptr);

struct Download {
  /// One for each range, each aligned to 64 bytes.
  std::vector<Bytes> copies;
  std::shared_ptr<const void> owner;
};

/// Copies the ranges into one block of pinned memory, on a side stream, and returns when that is done. Pinning takes
/// far longer than copying, so the block is kept for the next call once its owner is released.
[[nodiscard]] Download download(Queue queue, std::span<const Range> ranges);

/// Frees the pinned memory that is kept for reuse. It never loads the driver.
void release_memory();

}  // namespace tensorctl::cuda
