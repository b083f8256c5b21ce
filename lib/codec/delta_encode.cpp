// Finds the smallest kind of delta between a chunk and the bytes of its base.
#include <algorithm>

#include "codec/checksum.h"
#include "codec/delta.h"
#include "core/buffer.h"
#include "core/checked.h"

namespace tensorctl {
namespace {

// Bytes that did not change cost less inside a slice than the index entry that would end it.
constexpr std::size_t slice_entry_bytes = 8;

template <class Word>
Word zigzag_difference(const std::byte* now, const std::byte* before) {
  const auto difference = static_cast<Word>(load_unaligned<Word>(now) - load_unaligned<Word>(before));
  return static_cast<Word>(static_cast<Word>(difference << 1U) ^
                           static_cast<Word>(0 - (difference >> (8 * sizeof(Word) - 1))));
}

/// Calls `visit` with the byte offset of each element that differs.
template <class Word, class Visit>
void for_each_change(Bytes now, Bytes before, const Visit& visit) {
  std::size_t offset = 0;
  for (; offset + 8 <= now.size(); offset += 8) {
    std::uint64_t bits = load_unaligned<std::uint64_t>(&now[offset]) ^ load_unaligned<std::uint64_t>(&before[offset]);
    while (bits != 0) {
      const std::size_t within = static_cast<std::size_t>(std::countr_zero(bits)) / (8 * sizeof(Word)) * sizeof(Word);
      visit(offset + within);
      bits &= ~(std::uint64_t{std::numeric_limits<Word>::max()} << (8 * within));
    }
  }
  for (; offset < now.size(); offset += sizeof(Word)) {
    if (load_unaligned<Word>(&now[offset]) != load_unaligned<Word>(&before[offset])) visit(offset);
  }
}

template <class Word>
class DeltaSearch {
 public:
  DeltaSearch(Bytes now, Bytes before, PlaneLayout layout, Effort effort, MutableBytes output)
      : now_(now), before_(before), layout_(layout), effort_(effort), output_(output) {
    const MutableBytes room = scratch_.resize(4 * now.size());
    index_ = room.first(now.size());
    values_ = room.subspan(now.size(), now.size());
    trial_ = room.subspan(2 * now.size());
  }

  std::optional<EncodedDelta> run(std::uint64_t changed_bytes) {
    // Outside these bounds, a kind cannot be the smallest by enough to be worth its time.
    if (changed_bytes <= now_.size() / 2) try_sparse();
    if (changed_bytes <= now_.size() / 8 * 7) try_slices(changed_bytes);
    if (changed_bytes >= now_.size() / 16) try_dense();
    return best_;
  }

 private:
  void try_sparse() {
    std::size_t index_size = 0;
    std::size_t values_size = 0;
    std::size_t next = 0;
    for_each_change<Word>(now_, before_, [&](std::size_t offset) {
      std::size_t skip = (offset - next) / sizeof(Word);
      for (; skip >= 255; skip -= 255) index_[index_size++] = std::byte{255};
      index_[index_size++] = static_cast<std::byte>(skip);
      store_unaligned(&values_[values_size], zigzag_difference<Word>(&now_[offset], &before_[offset]));
      values_size += sizeof(Word);
      next = offset + sizeof(Word);
    });
    consider(DeltaKind::sparse, index_size, values_size, {sizeof(Word)});
  }

  void try_slices(std::uint64_t changed_bytes) {
    std::size_t index_size = 0;
    std::size_t values_size = 0;
    std::size_t begin = 0;
    std::size_t end = 0;
    bool is_scattered = false;
    const auto close = [&] {
      is_scattered = is_scattered || index_size + slice_entry_bytes > changed_bytes / 2;
      if (begin == end || is_scattered) return;
      store_unaligned(&index_[index_size],
                      std::array{static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(end - begin)});
      index_size += slice_entry_bytes;
      std::memcpy(&values_[values_size], &now_[begin], end - begin);
      values_size += end - begin;
    };
    for_each_change<Word>(now_, before_, [&](std::size_t offset) {
      if (begin == end || offset - end > slice_entry_bytes) {
        close();
        begin = offset;
      }
      end = offset + sizeof(Word);
    });
    close();
    if (!is_scattered) consider(DeltaKind::slices, index_size, values_size, layout_);
  }

  void try_dense() {
    const std::byte* now = now_.data();
    const std::byte* before = before_.data();
    std::byte* values = values_.data();
    for (std::size_t offset = 0, end = now_.size(); offset < end; offset += sizeof(Word)) {
      store_unaligned(values + offset, zigzag_difference<Word>(now + offset, before + offset));
    }
    consider(DeltaKind::dense, 0, now_.size(), {sizeof(Word)});
  }

  /// Puts the smaller of the raw and the compressed bytes into the trial, after the first `used`.
  std::optional<PlaneEncoding> append(Bytes bytes, PlaneLayout layout, std::size_t& used) {
    const std::optional<PlaneEncoding> planes =
        compress_planes(bytes, layout, trial_.subspan(used, bytes.size()), effort_);
    if (!planes) std::copy(bytes.begin(), bytes.end(), trial_.data() + used);
    used += planes ? planes->stored_size() : bytes.size();
    return planes;
  }

  void consider(DeltaKind kind, std::size_t index_size, std::size_t values_size, PlaneLayout values_layout) {
    std::size_t used = 0;
    append(index_.first(index_size), {}, used);
    const DeltaEncoding delta{kind,
                              0,
                              sizeof(Word),
                              static_cast<std::uint32_t>(index_size),
                              static_cast<std::uint32_t>(values_size),
                              static_cast<std::uint32_t>(used)};
    const std::optional<PlaneEncoding> planes = append(values_.first(values_size), values_layout, used);
    if (used >= (best_ ? best_->stored_size : now_.size())) return;
    std::memcpy(output_.data(), trial_.data(), used);
    best_ = {delta, planes, static_cast<std::uint32_t>(used)};
  }

  Bytes now_;
  Bytes before_;
  PlaneLayout layout_;
  Effort effort_;
  MutableBytes output_;
  Scratch scratch_;
  MutableBytes index_;
  MutableBytes values_;
  MutableBytes trial_;
  std::optional<EncodedDelta> best_;
};

}  // namespace

std::optional<EncodedDelta> encode_delta(Bytes now, Bytes before, PlaneLayout layout, Effort effort,
                                         MutableBytes output) {
  if (now.size() % layout.width != 0) layout = {};
  const std::uint64_t changed =
      kernels().compare.count_unequal(now.data(), before.data(), now.size() / layout.width, layout.width);
  std::optional<EncodedDelta> result = EncodedDelta();
  if (changed != 0) {
    with_unsigned_of(layout.width, [&]<class Word>(Word /*zero*/) {
      result = DeltaSearch<Word>(now, before, layout, effort, output).run(changed * sizeof(Word));
    });
  }
  if (result) result->delta.base_checksum = checksum(before);
  return result;
}

}  // namespace tensorctl
