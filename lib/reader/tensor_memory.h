// Which tensors the reader holds in memory.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "core/buffer.h"
#include "tensorctl/tensor.h"

namespace tensorctl::embedded {

/// Memory for decoded values. Its pages go back to the system with it, whatever the allocator would keep.
class DecodedValues {
 public:
  explicit DecodedValues(std::size_t byte_size) { buffer_.resize(byte_size); }
  DecodedValues(const DecodedValues&) = delete;
  DecodedValues& operator=(const DecodedValues&) = delete;
  ~DecodedValues();

  [[nodiscard]] MutableBytes bytes() const { return buffer_.bytes(); }

 private:
  Buffer buffer_;
};

using DecodedPtr = std::shared_ptr<const DecodedValues>;

/// The memory behind the tensors that a reader has handed out. Tied tensors count as one. Thread-safe.
/// The tensors that it is given must outlive it.
class TensorMemory {
 public:
  /// Calls `decode` unless the values are held already. Others that want the same values wait; the rest do not.
  [[nodiscard]] DecodedPtr decode_once(const Tensor& tensor, DType dtype, const std::function<DecodedPtr()>& decode);
  [[nodiscard]] DecodedPtr find_decoded(const Tensor& tensor, DType dtype);
  /// `bytes` must lie in a mapping of a file, whose pages can be dropped without loss.
  void note_mapped(const Tensor& tensor, DType dtype, Bytes bytes);
  void release(const Tensor& tensor);

 private:
  struct Entry {
    const Tensor* tensor = nullptr;
    DType dtype = DType::f32;
    std::mutex mutex;
    DecodedPtr held;
    // Outlasts a release, so that ties keep one pointer while a caller holds it.
    std::weak_ptr<const DecodedValues> handed_out;
    Bytes mapped;
  };
  /// The storage, and the offset in it.
  using Place = std::pair<std::uintptr_t, std::uint64_t>;

  [[nodiscard]] static Place place_of(const Tensor& tensor);
  [[nodiscard]] Entry& entry_of(const Tensor& tensor, DType dtype);

  std::mutex mutex_;
  // Entries are never removed, so they can be used without `mutex_`.
  std::multimap<Place, Entry> entries_;
};

}  // namespace tensorctl::embedded
