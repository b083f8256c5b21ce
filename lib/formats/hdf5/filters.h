// The filters that a chunk went through on its way into the file.
#pragma once

#include <vector>

#include "formats/hdf5/hdf5_file.h"

namespace tensorctl::hdf5 {

enum class Filter : std::uint8_t { deflate = 1, shuffle = 2, fletcher32 = 3 };

/// Throws Error: unsupported (with the filter's name), corrupt.
[[nodiscard]] std::vector<Filter> read_filters(std::string_view message);

/// It outlives the opening of its file, and so holds no references.
struct ChunkUnfilter {
  std::vector<Filter> filters;
  std::uint64_t element_bytes;
  std::uint64_t chunk_bytes;
  bool verifies;
  /// For a chunk that is decoded whole.
  std::uint64_t most_bytes;
  std::string label;

  /// Throws Error: corrupt, limit.
  [[nodiscard]] StoragePtr undo(const StoragePtr& stored, std::uint32_t skipped_filters) const;
};

}  // namespace tensorctl::hdf5
