// Tries deltas and compression, and keeps the smallest.
#include "native/write/chunk_encoder.h"

#include <cstring>

#include "core/buffer.h"

namespace tensorctl::native {

Chunk encode_chunk(Bytes bytes, Bytes reference, ChunkOptions options, MutableBytes output) {
  const auto size = static_cast<std::uint32_t>(bytes.size());
  Chunk chunk{.stored_size = size, .decoded_size = size};
  if (const auto delta =
          reference.empty() ? std::nullopt : encode_delta(bytes, reference, options.layout, options.effort, output)) {
    chunk = {.stored_size = delta->stored_size, .decoded_size = size, .planes = delta->planes, .delta = delta->delta};
    // Compressing the data itself takes longer than all the rest, and has next to nothing left to win.
    if (chunk.stored_size <= size / 64) return chunk;
  }
  Scratch scratch;
  const MutableBytes room = chunk.delta ? scratch.resize(size) : output;
  const std::optional<PlaneEncoding> planes = compress_planes(bytes, options.layout, room, options.effort);
  if (!planes || planes->stored_size() > chunk.stored_size) return chunk;
  if (chunk.delta) std::memcpy(output.data(), room.data(), planes->stored_size());
  return {.stored_size = static_cast<std::uint32_t>(planes->stored_size()), .decoded_size = size, .planes = planes};
}

}  // namespace tensorctl::native
