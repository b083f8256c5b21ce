// Decodes streams, chunks and storages, and checks that they fit the file.
#include <algorithm>

#include "core/checked.h"
#include "core/wire.h"
#include "native/framing.h"
#include "native/manifest_fields.h"
#include "native/read/manifest_decoder.h"

namespace tensorctl::native {
namespace {

DeltaEncoding decode_delta(std::string_view message, std::uint32_t decoded_size) {
  DeltaEncoding delta;
  std::uint64_t kind = 0;
  for (WireReader reader(message); reader.next();) {
    switch (reader.field()) {
      case DeltaField::kind: kind = reader.varint(); break;
      case DeltaField::base_checksum: delta.base_checksum = reader.fixed64(); break;
      case DeltaField::width: delta.width = reader.varint32(); break;
      case DeltaField::index_size: delta.index_size = reader.varint32(); break;
      case DeltaField::values_size: delta.values_size = reader.varint32(); break;
      case DeltaField::stored_index_size: delta.stored_index_size = reader.varint32(); break;
      default: break;
    }
  }
  if (kind > static_cast<std::uint64_t>(DeltaKind::dense)) fail_newer(text("delta kind number {}", kind));
  delta.kind = static_cast<DeltaKind>(kind);
  if (!is_possible(delta, decoded_size))
    fail(ErrorCode::corrupt, "a chunk of {} bytes has an impossible delta", decoded_size);
  return delta;
}

enum Codec : std::uint64_t { raw_codec, planes_codec, exponent_codec, magnitude_codec, paired_codec };

PlaneEncoding decode_planes(std::uint64_t codec, std::span<const std::uint32_t> sizes, std::uint32_t decoded_size) {
  PlaneEncoding encoding;
  if (codec >= magnitude_codec)
    encoding.recoding = codec == magnitude_codec ? Recoding::magnitudes : Recoding::exponent_pairs;
  const bool has_extra_plane = codec >= magnitude_codec && !sizes.empty();
  const std::size_t width = sizes.size() - (has_extra_plane ? 1 : 0);
  const std::size_t elements_per_group = codec == magnitude_codec ? 4 : codec == paired_codec ? 2 : 1;
  encoding.layout = {width, codec != planes_codec};
  bool fits = codec == planes_codec ? std::has_single_bit(width) : codec != raw_codec && (width == 2 || width == 4);
  fits = fits && decoded_size % (width * elements_per_group) == 0;
  for (std::size_t index = 0; fits && index < sizes.size(); ++index) {
    fits = sizes[index] != 0 && sizes[index] <= encoding.plane_size(index, decoded_size / width);
    encoding.sizes.at(index) = sizes[index];
  }
  if (!fits) fail(ErrorCode::corrupt, "a chunk of {} bytes cannot have these {} planes", decoded_size, sizes.size());
  return encoding;
}

Chunk decode_chunk(std::string_view message, std::uint32_t decoded_size) {
  Chunk chunk{.decoded_size = decoded_size};
  std::uint64_t codec = raw_codec;
  std::array<std::uint32_t, most_planes> sizes{};
  std::size_t plane_count = 0;
  const auto add_plane = [&](std::uint64_t size) {
    if (plane_count == most_planes || size == 0 || size > decoded_size)
      fail(ErrorCode::corrupt, "a chunk has impossible planes");
    sizes.at(plane_count++) = static_cast<std::uint32_t>(size);
  };
  for (WireReader reader(message); reader.next();) {
    switch (reader.field()) {
      case ChunkField::file_offset: chunk.file_offset = reader.varint(); break;
      case ChunkField::checksum: chunk.checksum = reader.fixed64(); break;
      case ChunkField::codec: codec = reader.varint(); break;
      case ChunkField::plane_sizes: reader.varints(add_plane); break;
      case ChunkField::delta: chunk.delta = decode_delta(reader.bytes(), decoded_size); break;
      default: break;
    }
  }
  if (codec > paired_codec) fail_newer(text("codec number {}", codec));
  std::uint64_t stored_size = chunk.delta ? chunk.delta->values_size : decoded_size;
  if (codec != raw_codec || plane_count != 0) {
    chunk.planes = decode_planes(codec, std::span(sizes).first(plane_count), static_cast<std::uint32_t>(stored_size));
    stored_size = chunk.planes->stored_size();
  }
  if (chunk.delta) stored_size += chunk.delta->stored_index_size;
  if (stored_size > decoded_size) fail(ErrorCode::corrupt, "a chunk of {} bytes is stored in more", decoded_size);
  chunk.stored_size = static_cast<std::uint32_t>(stored_size);
  return chunk;
}

void decode_base_range(std::string_view message, Stream& stream, const Limits& limits) {
  BaseRange range;
  const auto add_axis = [&](std::uint64_t axis) {
    check_limit(std::max<std::uint64_t>(axis, range.axes.size()), limits.max_rank, "the rank", "max_rank");
    range.axes.push_back(static_cast<std::uint32_t>(axis));
  };
  for (WireReader reader(message); reader.next();) {
    switch (reader.field()) {
      case BaseRangeField::stream_offset: range.stream_offset = reader.varint(); break;
      case BaseRangeField::size: range.size = reader.varint(); break;
      case BaseRangeField::tensor: range.tensor = reader.bytes(); break;
      case BaseRangeField::axes: reader.varints(add_axis); break;
      case BaseRangeField::dtype: range.dtype = decode_dtype(reader.varint()); break;
      default: break;
    }
  }
  const std::uint64_t free =
      stream.base_ranges.empty() ? 0 : stream.base_ranges.back().stream_offset + stream.base_ranges.back().size;
  if (range.size == 0 || range.stream_offset < free || !fits_within(range.stream_offset, range.size, stream.size)) {
    fail(ErrorCode::corrupt, "a range of the base overlaps another, or lies outside its stream");
  }
  stream.base_ranges.push_back(std::move(range));
}

void decode_stream(std::string_view message, Layout& layout, const Limits& limits) {
  Stream stream{.first_chunk = layout.chunks.size()};
  for (WireReader reader(message); reader.next();) {
    if (reader.field() == StreamField::size) stream.size = reader.varint();
    if (reader.field() == StreamField::chunk_size) stream.chunk_size = reader.varint32();
  }
  check_limit(stream.chunk_size, limits.max_chunk_bytes, "the chunk size", "max_chunk_bytes");
  std::uint64_t remaining = stream.size;
  for (WireReader reader(message); reader.next();) {
    if (reader.field() == StreamField::base_ranges) decode_base_range(reader.bytes(), stream, limits);
    if (reader.field() != StreamField::chunks) continue;
    const auto decoded_size = static_cast<std::uint32_t>(std::min<std::uint64_t>(remaining, stream.chunk_size));
    if (decoded_size == 0) fail(ErrorCode::corrupt, "stream {} has more chunks than bytes", layout.streams.size());
    layout.chunks.push_back(decode_chunk(reader.bytes(), decoded_size));
    if (layout.chunks.back().delta && layout.base.empty()) fail(ErrorCode::corrupt, "there is a delta, but no base");
    remaining -= decoded_size;
    ++stream.chunk_count;
  }
  if (remaining != 0)
    fail(ErrorCode::corrupt, "the chunks of stream {} lack {} bytes", layout.streams.size(), remaining);
  layout.streams.push_back(std::move(stream));
}

StorageRecord decode_storage(std::string_view message, const Layout& layout) {
  StorageRecord record;
  std::uint64_t stored_dtype = 0;
  std::uint64_t dtype = 0;
  for (WireReader reader(message); reader.next();) {
    switch (reader.field()) {
      case StorageField::stream: record.stream = reader.varint32(); break;
      case StorageField::stream_offset: record.stream_offset = reader.varint(); break;
      case StorageField::size: record.size = reader.varint(); break;
      case StorageField::stored_dtype: stored_dtype = reader.varint(); break;
      case StorageField::dtype: dtype = reader.varint(); break;
      default: break;
    }
  }
  if (record.stream >= layout.streams.size() ||
      !fits_within(record.stream_offset, record.size, layout.streams[record.stream].size)) {
    fail(ErrorCode::corrupt, "storage {} lies outside its stream", layout.storages.size());
  }
  if (stored_dtype == 0 && dtype == 0) return record;

  const Narrowing narrowing{decode_dtype(dtype), decode_dtype(stored_dtype)};
  if ((narrowing.dtype != DType::f32 && narrowing.dtype != DType::f64) ||
      (narrowing.stored_dtype != DType::f16 && narrowing.stored_dtype != DType::bf16)) {
    fail_newer(text("{} stored as {}", to_string(narrowing.dtype), to_string(narrowing.stored_dtype)));
  }
  if (record.size % 2 != 0) fail(ErrorCode::corrupt, "storage {} has half a 16-bit value", layout.storages.size());
  record.narrowing = narrowing;
  return record;
}

}  // namespace

Layout decode_layout(const ManifestParts& parts, std::uint64_t data_end, const Limits& limits) {
  Layout layout{.base = std::string(parts.base)};
  for (const std::string_view message : parts.streams) decode_stream(message, layout, limits);
  std::uint64_t position = header_size;
  for (const Chunk& chunk : layout.chunks) {
    if (chunk.stored_size == 0) continue;
    if (chunk.file_offset < position || !fits_within(chunk.file_offset, chunk.stored_size, data_end)) {
      fail(ErrorCode::corrupt, "the chunk at byte {} overlaps another part of the file", chunk.file_offset);
    }
    position = chunk.file_end();
  }
  layout.storages.reserve(parts.storages.size());
  for (const std::string_view message : parts.storages) layout.storages.push_back(decode_storage(message, layout));
  return layout;
}

}  // namespace tensorctl::native
