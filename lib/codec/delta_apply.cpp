// Rebuilds a chunk from its delta and the bytes of the base.
#include <algorithm>

#include "codec/delta.h"
#include "core/buffer.h"
#include "core/checked.h"

namespace tensorctl {
namespace {

[[noreturn]] void fail_delta() {
  fail(ErrorCode::corrupt, "the index of a delta does not fit its values or its chunk");
}

enum class Direction { forward, back };

template <Direction Way, class Word>
void add_difference(const std::byte* zigzag, std::byte* element) {
  const auto coded = load_unaligned<Word>(zigzag);
  const auto difference = static_cast<Word>(static_cast<Word>(coded >> 1U) ^ static_cast<Word>(0 - (coded & Word{1})));
  const auto value = load_unaligned<Word>(element);
  store_unaligned(element, static_cast<Word>(Way == Direction::forward ? value + difference : value - difference));
}

template <Direction Way, class Word>
void apply_sparse(Bytes index, Bytes values, MutableBytes bytes) {
  std::size_t position = 0;
  std::size_t used = 0;
  for (const std::byte skip : index) {
    position += static_cast<std::size_t>(skip) * sizeof(Word);
    if (skip == std::byte{255}) continue;
    if (position >= bytes.size() || used == values.size()) fail_delta();
    add_difference<Way, Word>(&values[used], &bytes[position]);
    used += sizeof(Word);
    position += sizeof(Word);
  }
  if (used != values.size()) fail_delta();
}

void apply_slices(Bytes index, Bytes values, MutableBytes bytes) {
  for (ByteReader slices(index, "the index of a delta"); slices.remaining() != 0;) {
    const auto offset = slices.read<std::uint32_t>();
    const auto size = slices.read<std::uint32_t>();
    if (!fits_within(offset, size, bytes.size()) || size > values.size()) fail_delta();
    std::copy_n(values.data(), size, bytes.data() + offset);
    values = values.subspan(size);
  }
  if (!values.empty()) fail_delta();
}

template <Direction Way>
void apply_in_direction(Bytes stored, const DeltaEncoding& delta, const std::optional<PlaneEncoding>& planes,
                        MutableBytes bytes) {
  Bytes index = stored.first(delta.stored_index_size);
  Bytes values = stored.subspan(index.size());
  Scratch scratch;
  const MutableBytes room = scratch.resize(std::size_t{delta.index_size} + delta.values_size);
  if (index.size() != delta.index_size) {
    decompress_planes(index, {.sizes = {delta.stored_index_size}}, room.last(delta.index_size));
    index = room.last(delta.index_size);
  }
  if (planes) {
    decompress_planes(values, *planes, room.first(delta.values_size));
    values = room.first(delta.values_size);
  }
  if (delta.kind == DeltaKind::slices) return apply_slices(index, values, bytes);
  with_unsigned_of(delta.width, [&]<class Word>(Word /*zero*/) {
    if (delta.kind == DeltaKind::sparse) return apply_sparse<Way, Word>(index, values, bytes);
    const std::byte* from = values.data();
    std::byte* to = bytes.data();
    for (std::size_t offset = 0, end = values.size(); offset < end; offset += sizeof(Word))
      add_difference<Way, Word>(from + offset, to + offset);
  });
}

}  // namespace

bool is_possible(const DeltaEncoding& delta, std::uint32_t byte_size) {
  if (delta.kind == DeltaKind::same)
    return delta.index_size == 0 && delta.stored_index_size == 0 && delta.values_size == 0;
  if (!std::has_single_bit(delta.width) || delta.width > 8 || byte_size % delta.width != 0 ||
      delta.values_size % delta.width != 0 || delta.stored_index_size > delta.index_size) {
    return false;
  }
  if (delta.kind == DeltaKind::dense) return delta.index_size == 0 && delta.values_size == byte_size;
  return delta.stored_index_size != 0 && delta.index_size <= byte_size && delta.values_size != 0 &&
         delta.values_size <= byte_size;
}

void apply_delta(Bytes stored, const DeltaEncoding& delta, const std::optional<PlaneEncoding>& planes,
                 MutableBytes bytes) {
  apply_in_direction<Direction::forward>(stored, delta, planes, bytes);
}

void undo_delta(Bytes stored, const DeltaEncoding& delta, const std::optional<PlaneEncoding>& planes,
                MutableBytes bytes) {
  apply_in_direction<Direction::back>(stored, delta, planes, bytes);
}

}  // namespace tensorctl
