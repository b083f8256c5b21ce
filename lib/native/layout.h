// Where the bytes of a native file lie: the part of the manifest that the rest of the library never sees.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "codec/delta.h"
#include "codec/planes.h"

namespace tensorctl::native {

struct Chunk {
  std::uint64_t file_offset = 0;
  std::uint64_t checksum = 0;
  std::uint32_t stored_size = 0;
  std::uint32_t decoded_size = 0;
  /// Empty where the chunk, or the values of its delta, are raw.
  std::optional<PlaneEncoding> planes{};
  std::optional<DeltaEncoding> delta{};

  [[nodiscard]] bool is_raw() const { return !planes && !delta; }
  [[nodiscard]] std::uint64_t file_end() const { return file_offset + stored_size; }
};

/// The start of a tensor of the base, as a part of what a stream's deltas refer to.
struct BaseRange {
  std::uint64_t stream_offset = 0;
  std::uint64_t size = 0;
  std::string tensor{};
  std::vector<std::uint32_t> axes{};
  std::optional<DType> dtype{};
};

struct Stream {
  std::uint64_t size = 0;
  std::uint32_t chunk_size = 0;
  /// Its chunks follow each other in Layout::chunks.
  std::size_t first_chunk = 0;
  std::size_t chunk_count = 0;
  std::vector<BaseRange> base_ranges{};
};

/// Floats that are stored in fewer bits than they are read back in.
struct Narrowing {
  DType dtype;
  DType stored_dtype;
};

struct StorageRecord {
  std::uint32_t stream = 0;
  std::uint64_t stream_offset = 0;
  std::uint64_t size = 0;
  std::optional<Narrowing> narrowing{};
};

inline constexpr std::string_view base_feature = "base";

struct Layout {
  /// In file order.
  std::vector<Chunk> chunks;
  std::vector<Stream> streams;
  std::vector<StorageRecord> storages;
  /// The path of the base. Empty for a file that stands alone.
  std::string base;
};

}  // namespace tensorctl::native
