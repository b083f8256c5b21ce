// Groups storages into streams, and writes their chunks in order.
#include "native/write/stream_writer.h"

#include <cstring>
#include <map>

#include "codec/checksum.h"
#include "core/checked.h"
#include "core/storages.h"
#include "native/framing.h"
#include "pipeline/scan.h"

namespace tensorctl::native {
namespace {

constexpr std::uint64_t small_alignment = 64;
// The page size of current phones and Macs, for streams large enough that the padding does not matter.
constexpr std::uint64_t page_alignment = 16 << 10;
constexpr std::uint64_t large_stream_bytes = 1 << 20;

// Linux caches a file in pages this large only where one write covers them, and maps those far faster.
constexpr std::uint64_t huge_page_bytes = 2 << 20;

// Small storages share a chunk and its compression frames. A pack stays small, since reading one means reading all.
constexpr std::uint64_t largest_packed_bytes = 16 << 10;
constexpr std::uint64_t pack_bytes = 256 << 10;

std::uint64_t alignment_for(std::uint64_t stream_size) {
  return stream_size >= large_stream_bytes ? page_alignment : small_alignment;
}

}  // namespace

struct StreamWriter::PendingStream {
  DType dtype;
  std::vector<StoragePart> parts{};
  std::uint64_t size = 0;
  std::vector<BaseRange> base_ranges{};
};

StreamWriter::StreamWriter(Sink& sink, Compression compression, BaseWriter& base, unsigned threads)
    : sink_(sink), compression_(compression), base_(base), threads_(threads) {
  put(as_bytes(encode_header(format_version)));
}

void StreamWriter::write(const StoragePlan& plan, std::span<const std::optional<Narrowing>> narrowings) {
  std::vector<PendingStream> streams = assign_streams(plan, narrowings);
  std::vector<ScanItem> items;
  std::vector<std::string> names(streams.size());
  std::uint64_t raw_end = position_;
  for (std::size_t index = 0; index < streams.size(); ++index) {
    PendingStream& stream = streams[index];
    names[index] = stream.parts.front().tensor_name;
    StoragePtr bytes =
        stream.parts.size() == 1 ? stream.parts.front().bytes : join_storages(std::move(stream.parts), stream.size);
    items.push_back({names[index], {std::move(bytes)}});
    raw_end += aligned_data_prefix(raw_end, stream.size, alignment_for(stream.size)).size() + stream.size;
  }
  const Effort effort = compression_ == Compression::max ? Effort::max : Effort::fast;
  const auto encoding_of = [&](std::size_t item) {
    return ChunkOptions{plane_layout_for(streams[item].dtype), effort};
  };
  const bool uses_base = base_.attach(
      items, [&](std::size_t item) { return std::span(streams[item].base_ranges); }, encoding_of, threads_);
  const bool compresses = uses_base || compression_ != Compression::none;
  if (!compresses) sink_.reserve(raw_end - position_);
  write_items(items, streams, encoding_of, compresses);
}

// Memory that the caller lends could change between taking its checksum and writing it, and the file would be corrupt.
// So each piece of it is copied once, on the worker threads, and only the copy is used.
void StreamWriter::write_items(std::span<const ScanItem> items, std::span<PendingStream> streams,
                               const std::function<ChunkOptions(std::size_t)>& encoding_of, bool compresses) {
  std::vector<std::optional<std::uint64_t>> first_in_ring(items.size());
  std::uint64_t pieces_in_ring = 0;
  for (std::size_t item = 0; item < items.size() && !compresses; ++item) {
    const Storage& bytes = *items[item].first.bytes;
    if (bytes.size() <= chunk_bytes || dynamic_cast<const MemoryStorage*>(&bytes) == nullptr) continue;
    first_in_ring[item] = pieces_in_ring;
    pieces_in_ring += (bytes.size() + chunk_bytes - 1) / chunk_bytes;
  }
  // A place for each piece in flight and for those that are held. In front is room for the held bytes at a wrap.
  const std::uint64_t places = pipeline_slots(thread_count(threads_)) + huge_page_bytes / chunk_bytes + 1;
  if (pieces_in_ring != 0) ring_.resize(huge_page_bytes + places * chunk_bytes);

  const auto encode = [&](const Piece& piece) {
    const auto size = static_cast<std::uint32_t>(piece.first.size());
    const auto copy_to = [](MutableBytes place, Bytes from) -> Bytes {
      std::memcpy(place.data(), from.data(), from.size());
      return place.first(from.size());
    };
    Scratch scratch;
    Bytes steady = piece.first;
    bool is_in_scratch = false;
    if (const std::optional<std::uint64_t> first = first_in_ring[piece.item]) {
      steady = copy_to(ring_.bytes().subspan(huge_page_bytes + (*first + piece.index) % places * chunk_bytes), steady);
    } else if (size != 0 && items[piece.item].first.bytes->find_mapped(piece.index * chunk_bytes, size)) {
      is_in_scratch = compresses;
      steady = copy_to(is_in_scratch ? scratch.resize(size) : piece.output, steady);
    }
    Chunk chunk = compresses ? encode_chunk(steady, piece.second, encoding_of(piece.item), piece.output)
                             : Chunk{.stored_size = size, .decoded_size = size};
    if (chunk.is_raw() && is_in_scratch) steady = copy_to(piece.output, steady);
    const Bytes stored = chunk.is_raw() ? steady : Bytes(piece.output.first(chunk.stored_size));
    if (!stored.empty()) chunk.checksum = checksum(stored);
    return std::pair(chunk, stored);
  };
  scan(items, {.threads = threads_, .wants_output = true}, encode,
       [&](const Piece& piece, const std::pair<Chunk, Bytes>& encoded) {
         const auto& [chunk, stored] = encoded;
         if (!held_.empty() && held_.data() + held_.size() != stored.data()) {
           const MutableBytes front = ring_.bytes().first(huge_page_bytes).last(held_.size());
           std::memcpy(front.data(), held_.data(), held_.size());
           held_ = front;
         }
         write_chunk(chunk, stored, streams[piece.item], piece, compresses);
         write_held(first_in_ring[piece.item] && !piece.is_last ? position_ % huge_page_bytes : 0);
       });
}

void StreamWriter::finish(Bytes manifest) {
  put(as_bytes(field_prefix(FileField::manifest, manifest.size())));
  const Trailer trailer{position_, manifest.size(), checksum(manifest, format_version)};
  put(manifest);
  put(as_bytes(encode_trailer(trailer)));
}

std::vector<StreamWriter::PendingStream> StreamWriter::assign_streams(
    const StoragePlan& plan, std::span<const std::optional<Narrowing>> narrowings) {
  std::vector<PendingStream> streams;
  std::map<DType, std::size_t> open_packs;
  if (layout_.storages.empty()) layout_.storages.reserve(plan.storages.size());
  for (std::size_t position = 0; position < plan.storages.size(); ++position) {
    const PlannedStorage& storage = plan.storages[position];
    StorageRecord record{.size = storage.bytes->size(), .narrowing = narrowings[position]};
    if (storage.same_bytes_as) {
      record.stream = layout_.storages[*storage.same_bytes_as].stream;
      record.stream_offset = layout_.storages[*storage.same_bytes_as].stream_offset;
      layout_.storages.push_back(record);
      continue;
    }

    const Tensor& tensor = plan.tensors[storage.users.front()];
    const DType dtype = record.narrowing ? record.narrowing->stored_dtype : tensor.dtype;
    std::size_t target = streams.size();
    if (record.size <= largest_packed_bytes) {
      std::size_t& pack = open_packs.try_emplace(dtype, target).first->second;
      if (pack != target && streams[pack].size + small_alignment + record.size > pack_bytes) pack = target;
      target = pack;
    }
    PendingStream& stream = target == streams.size() ? streams.emplace_back(PendingStream{dtype}) : streams[target];
    record.stream = static_cast<std::uint32_t>(layout_.streams.size() + target);
    record.stream_offset = stream.size + gap_to_multiple(stream.size, small_alignment);
    stream.size = record.stream_offset + record.size;
    stream.parts.push_back({record.stream_offset, storage.bytes, tensor.name});
    base_.find_ranges(plan, storage, record, stream.base_ranges);
    layout_.storages.push_back(record);
  }
  return streams;
}

void StreamWriter::write_chunk(Chunk chunk, Bytes stored, PendingStream& stream, const Piece& piece, bool compresses) {
  if (piece.index == 0) layout_.streams.push_back({stream.size, chunk_bytes, layout_.chunks.size(), 0});
  if (chunk.delta && !stream.base_ranges.empty()) {
    layout_.streams.back().base_ranges = std::exchange(stream.base_ranges, {});
    layout_.base = base_.relative_path();
  }
  // A stream that is known to be raw is one aligned field. Otherwise each chunk is a field, as its size comes late.
  const bool is_raw_stream = !compresses || (chunk.is_raw() && stored.size() == stream.size);
  if (is_raw_stream && piece.index == 0)
    put(as_bytes(aligned_data_prefix(position_, stream.size, alignment_for(stream.size))));
  if (!stored.empty()) {
    if (!is_raw_stream) put(as_bytes(field_prefix(FileField::data, stored.size())));
    chunk.file_offset = position_;
    // What is held is the end of the chunk before, which this one follows in memory.
    held_ = Bytes(stored.data() - held_.size(), held_.size() + stored.size());
    position_ += stored.size();
  }
  layout_.chunks.push_back(chunk);
  ++layout_.streams.back().chunk_count;
}

void StreamWriter::write_held(std::uint64_t bytes_to_keep) {
  if (held_.size() <= bytes_to_keep) return;
  sink_.write(held_.first(held_.size() - bytes_to_keep));
  held_ = held_.last(bytes_to_keep);
}

void StreamWriter::put(Bytes bytes) {
  sink_.write(bytes);
  position_ += bytes.size();
}

}  // namespace tensorctl::native
