// Chooses how each chunk is stored.
#pragma once

#include "native/layout.h"

namespace tensorctl::native {

struct ChunkOptions {
  PlaneLayout layout;
  Effort effort;
};

/// The smallest form found for a chunk, without its place and checksum. Unless raw, it is at the start of `output`.
/// `reference` is empty or, like `output`, has the size of `bytes`.
[[nodiscard]] Chunk encode_chunk(Bytes bytes, Bytes reference, ChunkOptions options, MutableBytes output);

}  // namespace tensorctl::native
