// Streams the bytes of many storages through all cores in bounded memory. Every operation is built on this.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pipeline/pipeline.h"
#include "tensorctl/error.h"
#include "tensorctl/storage.h"

namespace tensorctl {

inline constexpr std::uint64_t chunk_bytes = std::uint64_t{1} << 20;

struct ScanInput {
  StoragePtr bytes{};
  /// The bytes in each piece but the last.
  std::uint64_t step = chunk_bytes;
};

struct ScanItem {
  /// The tensor to name in errors.
  std::string_view name{};
  ScanInput first{};
  /// Optional. It is read in step with the first, and must have as many pieces.
  ScanInput second{};
};

/// A part of one item. An item without bytes has one empty piece.
struct Piece {
  std::size_t item = 0;
  /// Counts the item's pieces from 0.
  std::uint64_t index = 0;
  bool is_last = false;
  /// Valid until the piece is finished, and at no particular alignment.
  Bytes first{};
  Bytes second{};
  /// With ScanOptions::wants_output: as many bytes as `first` has, for `work` to fill.
  MutableBytes output{};
};

struct ScanOptions {
  unsigned threads = 0;
  bool wants_output = false;
  /// Call Storage::confirm_reads() at the end. Off only where the bytes serve as a hint.
  bool confirms_reads = true;
  /// If set, an item that cannot be read is reported here, once, and the scan goes on with the others.
  std::function<void(std::size_t item, const Error&)> on_error{};
};

namespace scan_detail {

using Stage = std::function<void(const Piece&, std::size_t result_index)>;

[[nodiscard]] std::size_t result_count(const ScanOptions& options);
void run(std::span<const ScanItem> items, const ScanOptions& options, const Stage& work, const Stage& finish);

}  // namespace scan_detail

/// Calls `work(piece)` on many threads, then `finish(piece, result of work)` in order and one at a time.
template <class Work, class Finish>
void scan(std::span<const ScanItem> items, ScanOptions options, const Work& work, const Finish& finish) {
  options.threads = thread_count(options.threads);
  using Result = decltype(work(Piece()));
  std::vector<std::optional<Result>> results(scan_detail::result_count(options));
  scan_detail::run(
      items, options, [&](const Piece& piece, std::size_t index) { results[index] = work(piece); },
      [&](const Piece& piece, std::size_t index) { finish(piece, *results[index]); });
}

/// Reads on many threads, and calls `finish(piece)` in order and one at a time.
void scan(std::span<const ScanItem> items, const ScanOptions& options, const std::function<void(const Piece&)>& finish);

}  // namespace tensorctl
