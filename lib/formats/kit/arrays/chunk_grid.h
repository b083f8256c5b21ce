// An array that is stored as a regular grid of chunks, as in zarr and HDF5.
#pragma once

#include <functional>
#include <string>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// A chunk is row-major, and of full size even at an edge. Chunks are numbered in the row-major order of the grid.
struct ChunkGrid {
  Shape shape{};
  Shape chunk_shape{};
  /// 1, 2, 4, 8 or 16.
  std::uint64_t element_bytes = 1;
  /// The element that an absent chunk is full of. Empty means zeros.
  std::string fill{};
  /// True if a chunk is costly to open, so that the array should be read in order.
  bool is_compressed = false;
  /// A chunk's bytes in its file, without reading anything. Null for an absent one.
  std::function<StoragePtr(std::uint64_t number)> find_stored{};
  /// Its elements, from those bytes. Null where they are stored as they are.
  std::function<StoragePtr(std::uint64_t number, const StoragePtr& stored)> decode{};
};

/// How many chunks lie along each axis. Throws Error (corrupt) unless the two shapes fit each other.
[[nodiscard]] Shape chunks_per_axis(const Shape& shape, const Shape& chunk_shape);

/// The elements in row-major order. Only the chunks that one row passes through are open at a time.
/// Throws Error: corrupt.
[[nodiscard]] StoragePtr chunked_storage(ChunkGrid grid);

}  // namespace tensorctl
