// The storages of an open .tckpt file.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "core/buffer.h"
#include "native/layout.h"
#include "native/read/base_source.h"

namespace tensorctl::native {

/// Reads, verifies and decodes the chunks of one open file. Safe to use from many threads.
class ChunkReader {
 public:
  /// `base` is null for a file that stands alone.
  ChunkReader(StoragePtr file, std::string label, Layout layout, bool verifies, std::unique_ptr<const BaseSource> base);
  ChunkReader(const ChunkReader&) = delete;
  ChunkReader& operator=(const ChunkReader&) = delete;
  ~ChunkReader();

  [[nodiscard]] const Layout& layout() const { return layout_; }

  [[nodiscard]] const BaseSource* base() const { return base_.get(); }

  void read(const Stream& stream, std::uint64_t offset, MutableBytes into) const;
  /// Null unless the file is mapped and the range is raw and in one piece.
  [[nodiscard]] const std::byte* map(const Stream& stream, std::uint64_t offset, std::uint64_t byte_size) const;
  /// Announces the chunks that hold the range, and what they need of the base.
  void will_read(std::size_t stream_number, std::uint64_t offset, std::uint64_t byte_size) const;
  [[nodiscard]] bool is_compressed(const Stream& stream) const;

  /// Checks the framing up to `data_end`, and every chunk that nobody has read yet.
  void check_remainder(std::uint64_t data_end) const;

 private:
  void read_whole(const Stream& stream, std::size_t index, MutableBytes into) const;
  void read_part(const Stream& stream, std::size_t index, std::uint64_t offset, MutableBytes into) const;
  [[nodiscard]] std::shared_ptr<const Buffer> find_recent(std::size_t index) const;
  [[nodiscard]] std::shared_ptr<const Buffer> decoded(const Stream& stream, std::size_t index) const;
  /// Null if the file is not mapped.
  [[nodiscard]] const std::byte* map_stored(std::size_t index) const;
  void verify(std::size_t index, Bytes stored) const;
  void check_framing(std::uint64_t data_end) const;

  StoragePtr file_;
  std::string label_;
  Layout layout_;
  bool verifies_;
  std::unique_ptr<const BaseSource> base_;
  mutable std::vector<std::atomic<bool>> is_verified_;
  // Until it is next read. Announcing a chunk again and again would take exponential time down a chain.
  mutable std::vector<std::atomic<bool>> is_announced_;

  // The chunks that were last read in part. The next read usually wants the rest of one.
  mutable std::mutex recent_mutex_;
  mutable std::vector<std::pair<std::size_t, std::weak_ptr<const Buffer>>> recent_;
};

/// By id, and widened where they are stored in 16 bits.
[[nodiscard]] std::vector<StoragePtr> open_storages(const std::shared_ptr<const ChunkReader>& reader);

}  // namespace tensorctl::native
