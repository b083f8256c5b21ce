// Checks, decompresses and caches chunks.
#include "native/read/chunk_reader.h"

#include <algorithm>
#include <deque>

#include "codec/checksum.h"
#include "core/checked.h"
#include "core/keep_alive.h"
#include "core/storages.h"
#include "native/framing.h"
#include "storage/views.h"

namespace tensorctl::native {
namespace {

constexpr std::size_t recent_chunks = 12;
// For all open files together, with each level of their chains.
constexpr std::uint64_t recent_chunk_bytes = std::uint64_t{48} << 20;

// Never destroyed, since a checkpoint may outlive the statics.
KeepAlive& kept_chunks() {
  static auto* const kept = new KeepAlive(recent_chunk_bytes, recent_chunks);
  return *kept;
}

class StreamRange final : public Storage {
 public:
  StreamRange(const ChunkReader* reader, const StorageRecord& record) : reader_(reader), record_(record) {}

  [[nodiscard]] std::uint64_t size() const override { return record_.size; }
  [[nodiscard]] Encoding encoding() const override { return {.compressed = reader_->is_compressed(stream())}; }

  [[nodiscard]] bool is_sequential() const override {
    return reader_->base() != nullptr && reader_->base()->is_sequential(record_.stream);
  }

  void release_caches() const override {
    if (reader_->base() != nullptr) reader_->base()->release_caches(record_.stream);
  }

  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    if (byte_size != 0) reader_->will_read(record_.stream, record_.stream_offset + offset, byte_size);
  }

 private:
  [[nodiscard]] const Stream& stream() const { return reader_->layout().streams[record_.stream]; }

  void do_read(std::uint64_t offset, MutableBytes into) const override {
    reader_->read(stream(), record_.stream_offset + offset, into);
  }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    return reader_->map(stream(), record_.stream_offset + offset, byte_size);
  }

  const ChunkReader* reader_;
  const StorageRecord& record_;
};

}  // namespace

ChunkReader::ChunkReader(StoragePtr file, std::string label, Layout layout, bool verifies,
                         std::unique_ptr<const BaseSource> base)
    : file_(std::move(file)),
      label_(std::move(label)),
      layout_(std::move(layout)),
      verifies_(verifies),
      base_(std::move(base)),
      is_verified_(layout_.chunks.size()),
      is_announced_(layout_.chunks.size()) {}

ChunkReader::~ChunkReader() {
  if (!recent_.empty()) kept_chunks().forget(this);
}

void ChunkReader::read(const Stream& stream, std::uint64_t offset, MutableBytes into) const {
  in_file(label_, [&] {
    while (!into.empty()) {
      const std::size_t index = stream.first_chunk + offset / stream.chunk_size;
      const std::uint64_t within = offset % stream.chunk_size;
      const std::uint64_t decoded_size = layout_.chunks[index].decoded_size;
      const MutableBytes part = into.first(std::min<std::size_t>(into.size(), decoded_size - within));
      if (part.size() == decoded_size) {
        read_whole(stream, index, part);
      } else {
        read_part(stream, index, within, part);
      }
      offset += part.size();
      into = into.subspan(part.size());
    }
  });
}

const std::byte* ChunkReader::map(const Stream& stream, std::uint64_t offset, std::uint64_t byte_size) const {
  const std::size_t first = stream.first_chunk + offset / stream.chunk_size;
  const std::size_t last = stream.first_chunk + (offset + byte_size - 1) / stream.chunk_size;
  for (std::size_t index = first; index <= last; ++index) {
    const Chunk& chunk = layout_.chunks[index];
    if (!chunk.is_raw() || (index != first && chunk.file_offset != layout_.chunks[index - 1].file_end()))
      return nullptr;
  }
  return in_file(label_, [&]() -> const std::byte* {
    const std::byte* start = map_stored(first);
    if (start == nullptr) return nullptr;
    for (std::size_t index = first + 1; index <= last; ++index) {
      if (map_stored(index) == nullptr) return nullptr;
    }
    return start + offset % stream.chunk_size;
  });
}

void ChunkReader::will_read(std::size_t stream_number, std::uint64_t offset, std::uint64_t byte_size) const {
  const Stream& stream = layout_.streams[stream_number];
  const std::size_t last = (offset + byte_size - 1) / stream.chunk_size;
  for (std::size_t number = offset / stream.chunk_size; number <= last; ++number) {
    if (is_announced_[stream.first_chunk + number].exchange(true)) continue;
    const Chunk& chunk = layout_.chunks[stream.first_chunk + number];
    if (chunk.stored_size != 0) file_->will_read(chunk.file_offset, chunk.stored_size);
    if (chunk.delta) base_->will_read(stream_number, number * stream.chunk_size, chunk.decoded_size);
  }
}

bool ChunkReader::is_compressed(const Stream& stream) const {
  const auto chunks = std::span(layout_.chunks).subspan(stream.first_chunk, stream.chunk_count);
  return std::any_of(chunks.begin(), chunks.end(), [](const Chunk& chunk) { return !chunk.is_raw(); });
}

void ChunkReader::check_remainder(std::uint64_t data_end) const {
  in_file(label_, [&] {
    check_framing(data_end);
    Scratch scratch;
    for (std::size_t index = 0; index < layout_.chunks.size(); ++index) {
      const Chunk& chunk = layout_.chunks[index];
      if (!is_verified_[index] && chunk.stored_size != 0)
        verify(index, scratch.fetch(*file_, chunk.file_offset, chunk.stored_size));
    }
  });
}

void ChunkReader::read_whole(const Stream& stream, std::size_t index, MutableBytes into) const {
  const Chunk& chunk = layout_.chunks[index];
  is_announced_[index] = false;
  const auto stream_number = static_cast<std::size_t>(&stream - layout_.streams.data());
  const std::uint64_t offset = (index - stream.first_chunk) * stream.chunk_size;
  if (chunk.delta) {
    base_->read(stream_number, offset, chunk.delta->base_checksum, into);
    if (chunk.stored_size == 0) return;
  }
  Scratch scratch;
  const std::byte* stored = map_stored(index);
  if (stored == nullptr) {
    // Each read is a fresh copy that could have gone wrong, so each is verified.
    const MutableBytes copy = chunk.is_raw() ? into : scratch.resize(chunk.stored_size);
    file_->read(chunk.file_offset, copy);
    if (verifies_) verify(index, copy);
    stored = copy.data();
  }
  if (chunk.delta) {
    base_->apply(stream_number, offset, *chunk.delta, chunk.planes, {stored, chunk.stored_size}, into);
  } else if (chunk.planes) {
    decompress_planes({stored, chunk.stored_size}, *chunk.planes, into);
  } else if (stored != into.data()) {
    std::memcpy(into.data(), stored, into.size());
  }
}

void ChunkReader::read_part(const Stream& stream, std::size_t index, std::uint64_t offset, MutableBytes into) const {
  const Chunk& chunk = layout_.chunks[index];
  if (chunk.is_raw() && (!verifies_ || map_stored(index) != nullptr))
    return file_->read(chunk.file_offset + offset, into);
  std::memcpy(into.data(), decoded(stream, index)->bytes().data() + offset, into.size());
}

std::shared_ptr<const Buffer> ChunkReader::find_recent(std::size_t index) const {
  const std::lock_guard lock(recent_mutex_);
  for (const auto& [known, weak] : recent_) {
    if (std::shared_ptr<const Buffer> buffer = known == index ? weak.lock() : nullptr) return buffer;
  }
  return nullptr;
}

std::shared_ptr<const Buffer> ChunkReader::decoded(const Stream& stream, std::size_t index) const {
  std::shared_ptr<const Buffer> buffer = find_recent(index);
  if (!buffer) {
    auto fresh = std::make_shared<Buffer>();
    read_whole(stream, index, fresh->resize(layout_.chunks[index].decoded_size));
    buffer = std::move(fresh);
    const std::lock_guard lock(recent_mutex_);
    std::erase_if(recent_, [](const auto& each) { return each.second.expired(); });
    recent_.emplace_back(index, buffer);
  }
  kept_chunks().keep(this, buffer, buffer->bytes().size());
  return buffer;
}

const std::byte* ChunkReader::map_stored(std::size_t index) const {
  const Chunk& chunk = layout_.chunks[index];
  const std::optional<Bytes> stored = file_->find_mapped(chunk.file_offset, chunk.stored_size);
  if (!stored) return nullptr;
  if (verifies_ && !is_verified_[index]) verify(index, *stored);
  return stored->data();
}

void ChunkReader::verify(std::size_t index, Bytes stored) const {
  const Chunk& chunk = layout_.chunks[index];
  if (checksum(stored) != chunk.checksum) {
    fail(ErrorCode::corrupt, "checksum mismatch in bytes {} to {} (damaged on disk or in transfer?)", chunk.file_offset,
         chunk.file_end());
  }
  is_verified_[index] = true;
}

void ChunkReader::check_framing(std::uint64_t data_end) const {
  std::uint64_t position = header_size;
  const auto fail_framing = [&] {
    fail(ErrorCode::corrupt, "the padding or framing after byte {} is damaged", position);
  };
  for (auto chunk = layout_.chunks.begin(); chunk != layout_.chunks.end();) {
    if (chunk->stored_size == 0) {
      ++chunk;
      continue;
    }
    const std::uint64_t begin = chunk->file_offset;
    std::uint64_t end = begin;
    for (; chunk != layout_.chunks.end() && chunk->file_offset == end; ++chunk) end = chunk->file_end();

    const std::string prefix = field_prefix(FileField::data, end - begin);
    const std::uint64_t gap = begin - position - prefix.size();
    if (gap == 1 || gap > largest_gap ||
        read_string(*file_, position, begin - position) != encode_padding(gap) + prefix) {
      fail_framing();
    }
    position = end;
  }
  if (position != data_end) fail_framing();
}

std::vector<StoragePtr> open_storages(const std::shared_ptr<const ChunkReader>& reader) {
  // One owner for all, since each of them keeps the whole file open anyway.
  const auto owner = std::make_shared<std::pair<std::shared_ptr<const ChunkReader>, std::deque<StreamRange>>>();
  owner->first = reader;
  std::vector<StoragePtr> storages;
  storages.reserve(reader->layout().storages.size());
  for (const StorageRecord& record : reader->layout().storages) {
    StoragePtr& storage = storages.emplace_back(owner, &owner->second.emplace_back(reader.get(), record));
    if (record.narrowing)
      storage = converted(storage, record.narrowing->stored_dtype, record.narrowing->dtype, record.size / 2);
  }
  return storages;
}

}  // namespace tensorctl::native
