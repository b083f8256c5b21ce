// One chunk, stored as its difference from earlier bytes: an index, then values.
#pragma once

#include <cstdint>
#include <optional>

#include "codec/planes.h"

namespace tensorctl {

/// The numbers are those of the file format.
enum class DeltaKind : std::uint8_t {
  same = 0,
  /// The index is pairs of u32, a byte offset and a size, such as those of changed rows. The values replace them.
  slices = 1,
  /// Each byte of the index skips that many elements. Unless it is 255, the next element then gets a difference.
  sparse = 2,
  /// Every element gets a difference.
  dense = 3,
};

/// A difference is that of the elements as unsigned integers, in zigzag form.
struct DeltaEncoding {
  DeltaKind kind = DeltaKind::same;
  std::uint64_t base_checksum = 0;
  std::uint32_t width = 0;
  std::uint32_t index_size = 0;
  std::uint32_t values_size = 0;
  std::uint32_t stored_index_size = 0;
};

struct EncodedDelta {
  DeltaEncoding delta{};
  /// Of the values. Empty where they are raw.
  std::optional<PlaneEncoding> planes{};
  std::uint32_t stored_size = 0;
};

/// Puts the smallest delta at the start of `output`. All three spans have one size. Nothing if none is smaller.
[[nodiscard]] std::optional<EncodedDelta> encode_delta(Bytes now, Bytes before, PlaneLayout layout, Effort effort,
                                                       MutableBytes output);

/// True if the sizes could be those of a delta for a chunk of `byte_size` bytes.
[[nodiscard]] bool is_possible(const DeltaEncoding& delta, std::uint32_t byte_size);

/// Turns the earlier bytes into the new ones. The delta must be possible. Throws Error: corrupt.
void apply_delta(Bytes stored, const DeltaEncoding& delta, const std::optional<PlaneEncoding>& planes,
                 MutableBytes bytes);

/// The reverse. A delta of slices has lost the earlier bytes, and cannot be undone.
void undo_delta(Bytes stored, const DeltaEncoding& delta, const std::optional<PlaneEncoding>& planes,
                MutableBytes bytes);

/// Calls `work` with a zero of the unsigned type that has `width` bytes.
template <class Work>
void with_unsigned_of(std::size_t width, const Work& work) {
  if (width == 2) return work(std::uint16_t{});
  if (width == 4) return work(std::uint32_t{});
  if (width == 8) return work(std::uint64_t{});
  work(std::uint8_t{});
}

}  // namespace tensorctl
