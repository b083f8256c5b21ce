// Aligned memory for bytes in transit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tensorctl/storage.h"

namespace tensorctl {

/// For fresh memory that is about to be filled. Faulting it in page by page would take longer than filling it.
void prefer_huge_pages(void* start, std::size_t byte_size);

/// Uninitialised memory, aligned for any vector, that is kept for reuse.
class Buffer {
 public:
  /// Earlier content may be lost.
  MutableBytes resize(std::size_t byte_size);
  /// The same in pages that go back to the system with the buffer. For large buffers that threads allocate in turns,
  /// where malloc would keep one for each thread.
  MutableBytes resize_in_pages(std::size_t byte_size);
  [[nodiscard]] MutableBytes bytes() const { return {memory_.get(), size_}; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  struct Free {
    /// The bytes that were allocated before the aligned start.
    std::size_t lead;
    /// Not 0 where the memory is a mapping.
    std::size_t mapped_bytes;

    void operator()(std::byte* memory) const;
  };

  std::unique_ptr<std::byte, Free> memory_;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

/// A buffer on loan from the calling thread, so that work on a chunk allocates nothing. Loans may nest.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  MutableBytes resize(std::size_t byte_size) { return buffer_.resize(byte_size); }

  /// The bytes of a storage: in place where it is mapped, else read into this buffer.
  Bytes fetch(const Storage& storage, std::uint64_t offset, std::uint64_t byte_size);

 private:
  Buffer buffer_;
};

}  // namespace tensorctl
