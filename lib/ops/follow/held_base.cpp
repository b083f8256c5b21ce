// Tries the held bytes for each chunk, then those with the last delta undone, and only then the real base.
#include "ops/follow/held_base.h"

#include <algorithm>
#include <set>

#include "codec/checksum.h"
#include "core/buffer.h"
#include "core/checked.h"
#include "core/storages.h"
#include "native/read/base_reader.h"
#include "storage/lazy_cache.h"

namespace tensorctl {
namespace {

void go_back(const WayBack& way, MutableBytes bytes) {
  (way.is_subtracted ? undo_delta : apply_delta)(way.stored, way.delta, way.planes, bytes);
}

/// The part of a held weight that a tensor of the file stands for, which is a box of it in a rank's file.
std::optional<Tensor> find_counterpart(const Checkpoint& held, const Tensor& in_file) {
  const Tensor* weight = held.find(in_file.original_name.value_or(in_file.name));
  const Shape& whole = in_file.placement ? in_file.placement->full_shape : in_file.shape;
  if (weight == nullptr || weight->shape != whole || in_file.element_count() == 0) return std::nullopt;
  Tensor box = weight->tied_as(in_file.name);
  if (whole == in_file.shape) return box;
  box.shape = in_file.shape;
  box.strides = row_major_strides(whole);
  for (std::size_t axis = 0; axis < whole.size(); ++axis)
    box.byte_offset +=
        static_cast<std::uint64_t>(in_file.placement->start[axis] * box.strides[axis]) * info(box.dtype).block_bytes;
  return box;
}

}  // namespace

class HeldBase::Source final : public native::BaseSource {
 public:
  Source(HeldBase& owner, std::span<const native::Stream> streams, native::OpenBaseSource open_real)
      : owner_(owner), streams_(streams.begin(), streams.end()), open_real_(std::move(open_real)) {}

  void learn_tensors(const Checkpoint& file) override {
    Checkpoint counterparts;
    for (const Tensor& tensor : file.tensors()) {
      if (std::optional<Tensor> found = find_counterpart(owner_.held_, tensor))
        counterparts.add(std::move(*found), no_limits);
    }
    for (const native::Stream& stream : streams_) {
      std::vector<StoragePart> parts;
      for (native::BaseRange range : stream.base_ranges) {
        if (counterparts.find(range.tensor) == nullptr) continue;
        const std::uint64_t offset = std::exchange(range.stream_offset, 0);
        try {
          parts.push_back({offset, native::reference_bytes(counterparts, {&range, 1}, range.size), range.tensor});
        } catch (const Error&) {
          // A weight of a narrower dtype, say. Its chunks fail their checksums, and come from the real base.
        }
      }
      held_bytes_.push_back(join_storages(std::move(parts), stream.size));
    }
  }

  void read(std::size_t stream, std::uint64_t offset, std::uint64_t expected_checksum,
            MutableBytes into) const override {
    held_bytes_[stream]->read(offset, into);
    const auto way = owner_.known_.find(key_of(stream, offset, expected_checksum));
    const bool can_go_back =
        way != owner_.known_.end() && is_possible(way->second.delta, static_cast<std::uint32_t>(into.size()));
    bool is_held = can_go_back && goes_back_to(way->second, expected_checksum, into);
    if (!is_held && can_go_back) held_bytes_[stream]->read(offset, into);
    is_held = is_held || checksum(into) == expected_checksum;
    (is_held ? owner_.bytes_held_ : owner_.bytes_read_) += into.size();
    {
      const std::lock_guard lock(mutex_);
      unannounced_.erase({stream, offset});
      announced_.erase({stream, offset});
    }
    if (is_held) return;
    announce_if_needed();
    real().read(stream, offset, expected_checksum, into);
  }

  void apply(std::size_t stream, std::uint64_t offset, const DeltaEncoding& delta,
             const std::optional<PlaneEncoding>& planes, Bytes stored, MutableBytes bytes) const override {
    WayBack way{delta, planes, {stored.begin(), stored.end()}, true};
    if (delta.kind != DeltaKind::slices) {
      apply_delta(stored, delta, planes, bytes);
    } else {
      // Slices replace values, so undoing them takes a delta of its own.
      const std::vector<std::byte> before(bytes.begin(), bytes.end());
      apply_delta(stored, delta, planes, bytes);
      Scratch scratch;
      const MutableBytes room = scratch.resize(bytes.size());
      const std::optional<EncodedDelta> back = encode_delta(before, bytes, {.width = delta.width}, Effort::fast, room);
      if (!back) return;
      way = {back->delta, back->planes, {room.begin(), room.begin() + back->stored_size}, false};
    }
    const std::lock_guard lock(owner_.learned_mutex_);
    owner_.learned_.insert_or_assign(key_of(stream, offset, delta.base_checksum), std::move(way));
  }

  void will_read(std::size_t stream, std::uint64_t offset, std::uint64_t byte_size) const override {
    const std::lock_guard lock(mutex_);
    unannounced_[{stream, offset}] = byte_size;
  }

  [[nodiscard]] bool is_sequential(std::size_t /*stream*/) const override { return false; }

  void release_caches(std::size_t stream) const override {
    held_bytes_[stream]->release_caches();
    if (is_real_open_) real().release_caches(stream);
  }

 private:
  /// The stream and the offset.
  using ChunkPlace = std::pair<std::size_t, std::uint64_t>;

  [[nodiscard]] WaysBack::key_type key_of(std::size_t stream, std::uint64_t offset, std::uint64_t base_checksum) const {
    const std::vector<native::BaseRange>& ranges = streams_[stream].base_ranges;
    return {base_checksum, ranges.empty() ? "" : ranges.front().tensor, offset};
  }

  static bool goes_back_to(const WayBack& way, std::uint64_t expected_checksum, MutableBytes bytes) {
    go_back(way, bytes);
    return checksum(bytes) == expected_checksum;
  }

  [[nodiscard]] const native::BaseSource& real() const {
    const native::BaseSource& opened = **real_.get(open_real_);
    is_real_open_ = true;
    return opened;
  }

  /// A few chunks also hold tensors that are not among the weights. Only more than those make fetching ahead pay.
  void announce_if_needed() const {
    constexpr std::uint64_t few_bytes = 4 << 20;
    if (owner_.bytes_read_ < few_bytes + owner_.bytes_held_ / 2) return;
    std::vector<std::pair<ChunkPlace, std::uint64_t>> ranges;
    {
      // In steps, as far ahead as a scan goes.
      constexpr std::size_t most_chunks_ahead = 128;
      const std::lock_guard lock(mutex_);
      if (announced_.size() > most_chunks_ahead - 16) return;
      while (!unannounced_.empty() && announced_.size() < most_chunks_ahead) {
        announced_.insert(ranges.emplace_back(*unannounced_.begin()).first);
        unannounced_.erase(unannounced_.begin());
      }
    }
    for (const auto& [place, byte_size] : ranges) real().will_read(place.first, place.second, byte_size);
  }

  HeldBase& owner_;
  std::vector<native::Stream> streams_;
  std::vector<StoragePtr> held_bytes_;
  native::OpenBaseSource open_real_;
  LazyCache<std::unique_ptr<native::BaseSource>> real_;
  mutable std::atomic<bool> is_real_open_ = false;
  mutable std::mutex mutex_;
  /// The chunks that will be read, with their sizes, and those of which the real base has been told.
  mutable std::map<ChunkPlace, std::uint64_t> unannounced_;
  mutable std::set<ChunkPlace> announced_;
};

std::unique_ptr<native::BaseSource> HeldBase::supply(std::span<const native::Stream> streams,
                                                     native::OpenBaseSource open_real) {
  return std::make_unique<Source>(*this, streams, std::move(open_real));
}

}  // namespace tensorctl
