// Tries deltas and compression, and keeps the smallest.
#include "native/write/chunk_encoder.h"

#include <cstring>

#include "core/buffer.h"

namespace tensorctl::native {
namespace {

/// Whether compressing a sample from all over the chunk does clearly worse than `stored_size` for all of it.
bool beats_sample(std::uint32_t stored_size, Bytes bytes, PlaneLayout layout) {
  constexpr std::size_t stretches = 16;
  constexpr std::size_t stretch_bytes = 4096;
  constexpr std::size_t sample_bytes = stretches * stretch_bytes;
  if (bytes.size() < 4 * sample_bytes) return false;
  Scratch scratch;
  const MutableBytes room = scratch.resize(2 * sample_bytes);
  const std::size_t spacing = bytes.size() / stretches / most_planes * most_planes;
  for (std::size_t index = 0; index < stretches; ++index)
    std::memcpy(&room[index * stretch_bytes], &bytes[index * spacing], stretch_bytes);
  const auto planes = compress_planes(room.first(sample_bytes), layout, room.last(sample_bytes));
  const double sample_ratio = planes ? static_cast<double>(planes->stored_size()) / sample_bytes : 1;
  constexpr double margin = 0.95;
  return stored_size < margin * sample_ratio * static_cast<double>(bytes.size());
}

}  // namespace

Chunk encode_chunk(Bytes bytes, Bytes reference, ChunkOptions options, MutableBytes output) {
  const auto size = static_cast<std::uint32_t>(bytes.size());
  Chunk chunk{.stored_size = size, .decoded_size = size};
  if (const auto delta =
          reference.empty() ? std::nullopt : encode_delta(bytes, reference, options.layout, options.effort, output)) {
    chunk = {.stored_size = delta->stored_size, .decoded_size = size, .planes = delta->planes, .delta = delta->delta};
    // Compressing the data itself takes longer than all the rest, and has next to nothing left to win.
    if (chunk.stored_size <= size / 64) return chunk;
    if (options.effort == Effort::fast && beats_sample(chunk.stored_size, bytes, options.layout)) return chunk;
  }
  Scratch scratch;
  const MutableBytes room = chunk.delta ? scratch.resize(size) : output;
  const std::optional<PlaneEncoding> planes = compress_planes(bytes, options.layout, room, options.effort);
  if (!planes || planes->stored_size() > chunk.stored_size) return chunk;
  if (chunk.delta) std::memcpy(output.data(), room.data(), planes->stored_size());
  return {.stored_size = static_cast<std::uint32_t>(planes->stored_size()), .decoded_size = size, .planes = planes};
}

}  // namespace tensorctl::native
