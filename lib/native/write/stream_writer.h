// The data of a .tckpt file.
#pragma once

#include <optional>
#include <span>

#include "core/buffer.h"
#include "native/layout.h"
#include "native/write/base_writer.h"
#include "tensorctl/save_options.h"
#include "tensorctl/sink.h"
#include "tensorctl/storage_manager.h"

namespace tensorctl::native {

/// Writes a file from its header to its trailer, and remembers where each storage went.
class StreamWriter {
 public:
  StreamWriter(Sink& sink, Compression compression, BaseWriter& base, unsigned threads);

  /// `narrowings` has an entry for each storage of the plan.
  void write(const StoragePlan& plan, std::span<const std::optional<Narrowing>> narrowings);
  void finish(Bytes manifest);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] std::uint64_t position() const { return position_; }

 private:
  struct PendingStream;

  [[nodiscard]] std::vector<PendingStream> assign_streams(const StoragePlan& plan,
                                                          std::span<const std::optional<Narrowing>> narrowings);
  void write_items(std::span<const ScanItem> items, std::span<PendingStream> streams,
                   const std::function<ChunkOptions(std::size_t)>& encoding_of, bool compresses);
  void write_chunk(Chunk chunk, Bytes stored, PendingStream& stream, const Piece& piece, bool compresses);
  void write_held(std::uint64_t bytes_to_keep);
  void put(Bytes bytes);

  Sink& sink_;
  Compression compression_;
  BaseWriter& base_;
  unsigned threads_;
  std::uint64_t position_ = 0;
  /// Copies of the chunks of large streams in the caller's memory, next to each other so that one write can span them.
  Buffer ring_;
  /// Bytes that `position_` counts, and that the sink has yet to get. Between chunks they lie in the ring.
  Bytes held_;
  Layout layout_;
};

}  // namespace tensorctl::native
