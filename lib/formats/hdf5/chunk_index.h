// Where the chunks of a dataset lie.
#pragma once

#include <map>

#include "formats/hdf5/datatype.h"

namespace tensorctl::hdf5 {

struct StoredChunk {
  Address address = no_address;
  std::uint64_t byte_size = 0;
  /// A bit for each filter that this chunk did not go through.
  std::uint32_t skipped_filters = 0;
};

struct ChunkIndex {
  Shape chunk_shape{};
  /// By their number in the row-major grid of the dataset as it is now.
  std::map<std::uint64_t, StoredChunk> chunks{};
};

/// `layout` is what follows the class in a layout message of this version.
/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] ChunkIndex read_chunk_index(File& file, std::uint8_t version, Fields layout, const Dataspace& space,
                                          std::uint64_t element_bytes);

}  // namespace tensorctl::hdf5
