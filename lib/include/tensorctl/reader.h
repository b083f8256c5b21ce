// The embedded reader: weights for an inference app, from a .tckpt or safetensors file. Link tensorctl::reader.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tensorctl/checkpoint.h"
#include "tensorctl/error.h"
#include "tensorctl/tensor_view.h"

namespace tensorctl {

struct ReaderOptions {
  /// Check each checksum when the bytes that it covers are first used. The index is always checked.
  bool verify = true;
  /// Map a path or a descriptor, so that raw tensors need no copy. Mapping is slow on network file systems, and the
  /// process is killed (SIGBUS) if a mapped file shrinks.
  bool map = true;
  /// Make Reader::get() fail where it would have to copy or decode.
  bool require_zero_copy = false;
  /// What Reader::get() aligns to, by a copy if need be: a power of two up to 64. Elements are always aligned.
  std::uint32_t alignment = 1;
  /// The threads that verify or decode one large tensor, the caller's among them. 0 means all cores.
  /// They stay until the reader closes.
  unsigned threads = 1;
  Limits limits{};
  /// As in LoadOptions. A file that has no path finds its base only through this.
  std::filesystem::path moved_base{};
  /// What messages call a file that has no path.
  std::string label{};
};

enum class ReadAs : std::uint8_t {
  declared,  ///< The tensor's own dtype.
  stored,    ///< The same, except that floats which were saved in 16 bits stay in them.
  f32,       ///< Narrower floats are widened, which is exact. What would be rounded is refused.
};

/// Indices along the first dimension, from `begin` up to but not including `end`.
struct RowRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct ReadOptions {
  ReadAs as = ReadAs::declared;
  /// Only the chunks under these rows are read, verified and decoded.
  std::optional<RowRange> rows{};
};

/// Verified row-major values. Copies share them, and keep them valid after Reader::release() and after the reader.
class TensorData {
 public:
  TensorData(DType dtype, Shape shape, Bytes bytes, std::shared_ptr<const void> owner, bool is_zero_copy)
      : dtype_(dtype), is_zero_copy_(is_zero_copy), shape_(std::move(shape)), bytes_(bytes), owner_(std::move(owner)) {}

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// True if the bytes lie in the mapping, or in the buffer that the reader was opened on.
  [[nodiscard]] bool is_zero_copy() const { return is_zero_copy_; }

  // These borrow from this object, so a temporary does not have them.
  [[nodiscard]] Bytes bytes() const& { return bytes_; }
  [[nodiscard]] TensorView view() const& { return {dtype_, shape_, bytes_}; }
  /// Throws Error (invalid_argument) unless T matches the dtype.
  template <class T>
  [[nodiscard]] std::span<const T> values() const& {
    return view().values<T>();
  }
  void bytes() const&& = delete;
  void view() const&& = delete;
  template <class T>
  void values() const&& = delete;

 private:
  DType dtype_;
  bool is_zero_copy_;
  Shape shape_;
  Bytes bytes_;
  std::shared_ptr<const void> owner_;
};

/// Fills all of `into` with the file's bytes from `offset` on, or throws. It is called from each thread that reads.
using ReadFunction = std::function<void(std::uint64_t offset, MutableBytes into)>;

/// One open file. Opening reads and checks the index only. Copies share the file and the decoded tensors, and every
/// method is safe to call from many threads. Running out of memory throws std::bad_alloc and leaves it usable.
class Reader {
 public:
  /// All four throw Error: invalid_argument, not_found, corrupt, unsupported, limit, io.
  [[nodiscard]] static Reader open(const std::filesystem::path& path, const ReaderOptions& options = {});
  /// `file` is not copied and must not change. `owner` is kept alive; without one, the memory must outlive every use.
  [[nodiscard]] static Reader open_memory(Bytes file, const ReaderOptions& options = {},
                                          std::shared_ptr<const void> owner = nullptr);
  /// The file is `byte_size` bytes at any `offset`. The descriptor stays the caller's and may be closed at once.
  [[nodiscard]] static Reader open_descriptor(int descriptor, std::uint64_t offset, std::uint64_t byte_size,
                                              const ReaderOptions& options = {});
  [[nodiscard]] static Reader open_callback(std::uint64_t byte_size, ReadFunction read,
                                            const ReaderOptions& options = {});

  /// The index: tensors() and find(), metadata, graph and origin.
  [[nodiscard]] const Checkpoint& checkpoint() const;

  /// A raw tensor comes as a pointer into the mapping. Any other is decoded once and kept until release(); rows of one
  /// are decoded each time. Tied tensors give one pointer.
  /// Throws Error: not_found, invalid_argument, unsupported (also for require_zero_copy), corrupt, io.
  [[nodiscard]] TensorData get(std::string_view name, const ReadOptions& options = {}) const;

  /// Decodes into the caller's memory, which needs no alignment and must have exactly byte_size() bytes.
  /// Throws as get() does, and then `into` holds nothing of use.
  void read_into(std::string_view name, MutableBytes into, const ReadOptions& options = {}) const;
  [[nodiscard]] std::uint64_t byte_size(std::string_view name, const ReadOptions& options = {}) const;

  /// Does the work of get() now, and asks the system to read mapped pages ahead. Call it on a thread of yours to
  /// overlap loading with other work. Throws as get() does.
  void prefetch(std::string_view name, const ReadOptions& options = {}) const;

  /// Gives back the mapped pages of this tensor and its ties, and their decoded memory once no TensorData holds it.
  /// Every TensorData stays valid, and the tensor can be had again. Throws Error: not_found.
  void release(std::string_view name) const;

 private:
  class State;
  explicit Reader(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace tensorctl
