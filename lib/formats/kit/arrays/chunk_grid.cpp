// Cuts a range of the array into boxes that each lie in one chunk, and keeps the chunks of the current band open.
#include "formats/kit/arrays/chunk_grid.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "core/buffer.h"
#include "core/checked.h"
#include "core/storages.h"
#include "numeric/strided_copy.h"
#include "pipeline/scan.h"
#include "storage/unit_storage.h"

namespace tensorctl {
namespace {

/// The memory that the open chunks of one array may hold. Beyond it, a chunk is decoded again for each read.
constexpr std::uint64_t most_open_chunk_bytes = std::uint64_t{512} << 20;
/// About what a decoder holds for a chunk that streams.
constexpr std::uint64_t stream_state_bytes = 2 << 20;

/// The part of a read that lies in one chunk.
struct ChunkBox {
  std::uint64_t number = 0;
  /// Where its first element lies, in bytes.
  std::int64_t offset_in_chunk = 0;
  std::int64_t offset_in_read = 0;
  std::vector<Axis> axes{};
  /// It has the last element that the array takes from the chunk.
  bool ends_chunk = true;
};

class ChunkedStorage final : public UnitStorage {
 public:
  ChunkedStorage(ChunkGrid grid, std::uint64_t byte_size)
      : UnitStorage(storage_of({}), byte_size, grid.element_bytes),
        grid_(std::move(grid)),
        width_(static_cast<std::int64_t>(grid_.element_bytes)),
        chunk_bytes_(checked_mul(element_count(grid_.chunk_shape), grid_.element_bytes)),
        strides_(row_major_strides(grid_.shape)),
        chunk_strides_(row_major_strides(grid_.chunk_shape)),
        grid_strides_(row_major_strides(chunks_per_axis(grid_.shape, grid_.chunk_shape))) {}

  [[nodiscard]] bool is_sequential() const override { return grid_.is_compressed; }
  [[nodiscard]] Encoding encoding() const override { return {.compressed = grid_.is_compressed}; }

  void confirm_reads() const override {
    const std::lock_guard lock(mutex_);
    while (!unconfirmed_.empty()) {
      const std::uint64_t number = *unconfirmed_.begin();
      const auto known = open_.find(number);
      (known != open_.end() ? known->second : open_chunk(number))->confirm_reads();
      unconfirmed_.erase(number);
    }
  }

  void release_caches() const override {
    const std::lock_guard lock(mutex_);
    close_all();
  }

  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    const std::uint64_t first = offset / unit_bytes();
    for_each_box(first, divide_rounding_up(offset + byte_size, unit_bytes()) - first, [&](const ChunkBox& box) {
      if (const StoragePtr stored = grid_.find_stored(box.number))
        will_read_share(*stored, static_cast<std::uint64_t>(box.offset_in_chunk), span_of(box), chunk_bytes_);
    });
  }

 private:
  using Visit = std::function<void(const ChunkBox&)>;

  /// Cuts the range into slabs: runs along one axis, whole in the axes after it and single in those before it.
  void for_each_box(std::uint64_t first, std::uint64_t count, const Visit& visit) const {
    const Shape& shape = grid_.shape;
    const auto end = static_cast<std::int64_t>(first + count);
    for (auto position = static_cast<std::int64_t>(first); position < end;) {
      std::size_t axis = 0;
      while (position % strides_[axis] != 0 || end - position < strides_[axis]) ++axis;
      Shape start(shape.size());
      Shape sizes = shape;
      for (std::size_t outer = 0; outer <= axis; ++outer) {
        start[outer] = position / strides_[outer] % shape[outer];
        sizes[outer] = outer < axis ? 1 : std::min((end - position) / strides_[axis], shape[axis] - start[axis]);
      }
      cut_slab(start, sizes, {.offset_in_read = (position - static_cast<std::int64_t>(first)) * width_}, visit);
      position += sizes[axis] * strides_[axis];
    }
  }

  /// `outer` has the axes that have been cut so far.
  void cut_slab(const Shape& start, const Shape& sizes, const ChunkBox& outer, const Visit& visit) const {
    const std::size_t axis = outer.axes.size();
    if (axis == start.size()) return visit(outer);
    const std::int64_t step = grid_.chunk_shape[axis];
    const std::int64_t end = start[axis] + sizes[axis];
    // A chunk may be far wider than the array, and then few of its rows are fetched at once.
    const std::int64_t most_rows =
        std::max<std::int64_t>(1, 4 * std::int64_t{chunk_bytes} / width_ / chunk_strides_[axis]);
    for (std::int64_t index = start[axis]; index < end;) {
      const std::int64_t size = std::min({end - index, step - index % step, most_rows});
      ChunkBox box = outer;
      box.number += static_cast<std::uint64_t>(index / step * grid_strides_[axis]);
      box.offset_in_chunk += index % step * chunk_strides_[axis] * width_;
      box.offset_in_read += (index - start[axis]) * strides_[axis] * width_;
      box.axes.push_back({size, chunk_strides_[axis] * width_, strides_[axis] * width_});
      index += size;
      box.ends_chunk = outer.ends_chunk && (index % step == 0 || index == grid_.shape[axis]);
      cut_slab(start, sizes, box, visit);
    }
  }

  /// From its first byte in the chunk to its last.
  [[nodiscard]] std::uint64_t span_of(const ChunkBox& box, std::int64_t Axis::*stride = &Axis::from_stride) const {
    std::int64_t span = width_;
    for (const Axis& axis : box.axes) span += (axis.size - 1) * (axis.*stride);
    return static_cast<std::uint64_t>(span);
  }

  void read_units(std::uint64_t first_unit, MutableBytes into) const override {
    for_each_box(first_unit, into.size() / unit_bytes(), [&](const ChunkBox& box) {
      std::byte* to = into.data() + box.offset_in_read;
      const StoragePtr chunk = find_open(box.number);
      if (!chunk) return fill_box(box, to);
      std::uint64_t box_bytes = unit_bytes();
      for (const Axis& axis : box.axes) box_bytes *= static_cast<std::uint64_t>(axis.size);
      const auto offset = static_cast<std::uint64_t>(box.offset_in_chunk);
      if (span_of(box) == box_bytes && span_of(box, &Axis::to_stride) == box_bytes) {
        chunk->read(offset, {to, box_bytes});
      } else {
        Scratch scratch;
        copy_strided(scratch.fetch(*chunk, offset, span_of(box)).data(), to, box.axes, unit_bytes());
      }
      if (box.ends_chunk && grid_.is_compressed) finish(box.number, *chunk);
    });
  }

  void fill_box(const ChunkBox& box, std::byte* to) const {
    std::array<std::byte, 16> element{};
    std::copy_n(as_bytes(grid_.fill).begin(), std::min(grid_.fill.size(), element.size()), element.begin());
    std::vector<Axis> axes = box.axes;
    for (Axis& axis : axes) axis.from_stride = 0;
    copy_strided(element.data(), to, std::move(axes), unit_bytes());
  }

  [[nodiscard]] StoragePtr open_chunk(std::uint64_t number) const {
    StoragePtr chunk = grid_.find_stored(number);
    if (chunk && grid_.decode) chunk = grid_.decode(number, chunk);
    if (chunk && chunk->size() != chunk_bytes_) {
      fail(ErrorCode::corrupt, "a chunk has {} bytes instead of {}{}", chunk->size(), chunk_bytes_,
           chunk->size() < chunk_bytes_ ? " (cut off?)" : "");
    }
    return chunk;
  }

  [[nodiscard]] StoragePtr find_open(std::uint64_t number) const {
    const std::lock_guard lock(mutex_);
    if (const auto known = open_.find(number); known != open_.end()) return known->second;
    const auto band_size = static_cast<std::uint64_t>(grid_strides_.front());
    if (!open_.empty() && open_.begin()->first / band_size != number / band_size) close_all();
    StoragePtr chunk = open_chunk(number);
    if (!chunk) return nullptr;
    unconfirmed_.insert(number);
    const std::uint64_t held = !grid_.is_compressed ? 0 : chunk->is_sequential() ? stream_state_bytes : chunk_bytes_;
    if (open_.empty() || held <= most_open_chunk_bytes / (open_.size() + 1)) open_.emplace(number, chunk);
    return chunk;
  }

  /// Confirming a compressed chunk later would mean decoding it again.
  void finish(std::uint64_t number, const Storage& chunk) const {
    chunk.confirm_reads();
    chunk.release_caches();
    const std::lock_guard lock(mutex_);
    unconfirmed_.erase(number);
    open_.erase(number);
  }

  void close_all() const {
    for (const auto& [number, chunk] : open_) chunk->release_caches();
    open_.clear();
  }

  ChunkGrid grid_;
  std::int64_t width_;
  std::uint64_t chunk_bytes_;
  /// In elements, and for the grid in chunks.
  Shape strides_;
  Shape chunk_strides_;
  Shape grid_strides_;
  mutable std::mutex mutex_;
  /// All have the same index along the first axis.
  mutable std::map<std::uint64_t, StoragePtr> open_;
  mutable std::set<std::uint64_t> unconfirmed_;
};

}  // namespace

Shape chunks_per_axis(const Shape& shape, const Shape& chunk_shape) {
  const bool has_empty_axis = std::any_of(chunk_shape.begin(), chunk_shape.end(), [](auto size) { return size < 1; });
  if (shape.size() != chunk_shape.size() || has_empty_axis)
    fail(ErrorCode::corrupt, "chunks of {} do not fit the shape {}", shape_text(chunk_shape), shape_text(shape));
  Shape counts;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    counts.push_back(shape[axis] / chunk_shape[axis] + (shape[axis] % chunk_shape[axis] != 0 ? 1 : 0));
  return counts;
}

StoragePtr chunked_storage(ChunkGrid grid) {
  if (grid.shape.empty() && grid.chunk_shape.empty()) grid.shape = grid.chunk_shape = {1};
  const std::uint64_t byte_size = checked_mul(element_count(grid.shape), grid.element_bytes);
  if (byte_size == 0) return storage_of({});
  return std::make_shared<ChunkedStorage>(std::move(grid), byte_size);
}

}  // namespace tensorctl
