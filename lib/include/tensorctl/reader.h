// The embedded reader: weights for an inference app, from a .tckpt, safetensors or GGUF file, or from a folder of
// shards. Link tensorctl::reader.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/error.h"
#include "tensorctl/tensor_view.h"
#include "tensorctl/transfer.h"

namespace tensorctl {

/// A format that the reader opens only when asked, so that an app that does not ask links none of its code.
struct ReaderFormat;

/// For ReaderOptions::extra_format: GGUF files, and split models by any of their parts.
[[nodiscard]] const ReaderFormat* gguf_format();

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
  /// The threads of read_many(), and of verifying or decoding one large tensor, the caller's among them. 0 means all
  /// cores, and 16 is the most. They stay until the reader closes.
  unsigned threads = 1;
  Limits limits{};
  /// As in LoadOptions. A file that has no path finds its base only through this.
  std::filesystem::path moved_base{};
  /// What messages call a file that has no path.
  std::string label{};
  /// Opened besides .tckpt and safetensors, also as a shard or a base.
  const ReaderFormat* extra_format = nullptr;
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

/// The same along any axis. -1 is the last.
struct AxisRange {
  std::int32_t axis = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

struct ReadOptions {
  ReadAs as = ReadAs::declared;
  /// Only the chunks under these rows are read, verified and decoded.
  std::optional<RowRange> rows{};
  /// At most one for each axis, `rows` included. Blocks, such as those of q4_k, can be cut only if they are widened.
  std::vector<AxisRange> slices{};
  /// Instead of `as`: the float dtype to convert floats or blocks to. It rounds to nearest even, and turns what is too
  /// large into infinity, or into NaN where the dtype has none.
  std::optional<DType> cast{};
};

/// One tensor of Reader::read_many().
struct ReadRequest {
  std::string name{};
  ReadOptions options{};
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

/// One open model. Opening reads and checks the index only. Copies share the file and the decoded tensors, and every
/// method is safe to call from many threads. Running out of memory throws std::bad_alloc and leaves it usable.
class Reader {
 public:
  /// All four throw Error: invalid_argument, not_found, corrupt, unsupported, limit, io.
  /// `path` is a file, a shard index, or a folder that holds a model as either.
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

  /// A raw tensor comes as a pointer into the mapping. Any other is decoded once and kept until release(); slices of
  /// one are decoded each time. Tied tensors give one pointer.
  /// Throws Error: not_found, invalid_argument, unsupported (also for require_zero_copy), corrupt, io.
  [[nodiscard]] TensorData get(std::string_view name, const ReadOptions& options = {}) const;

  /// Decodes into the caller's memory, which needs no alignment and must have exactly byte_size() bytes.
  /// Throws as get() does, and then `into` holds nothing of use.
  void read_into(std::string_view name, MutableBytes into, const ReadOptions& options = {}) const;
  [[nodiscard]] std::uint64_t byte_size(std::string_view name, const ReadOptions& options = {}) const;

  /// read_into() for each request and the buffer at its index, with the reader's threads shared among all of them.
  /// Every name, option and size is checked before anything is read. Of several errors in reading, it throws that of
  /// the first request, and then no buffer holds anything of use.
  void read_many(std::span<const ReadRequest> requests, std::span<const MutableBytes> buffers) const;
  /// The same into any target, whose `tensor` is the index of the request. A piece is never empty, and has at most
  /// most_piece_bytes. A thread takes one buffer at a time, and does not give it to take() if filling it fails. What
  /// the target throws is passed on, once no thread uses the target any more.
  void read_many(std::span<const ReadRequest> requests, TransferTarget& target) const;
  static constexpr std::size_t most_piece_bytes = std::size_t{4} << 20;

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
