// Lossless compression of one chunk: its byte planes back to back, each raw or as one zstd frame.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "numeric/kernels.h"
#include "tensorctl/storage.h"

namespace tensorctl {

inline constexpr std::size_t most_planes = 8;

/// What is done to the top planes where they isolate the exponent. Either adds a raw plane, for what is rare.
enum class Recoding : std::uint8_t { none, magnitudes, exponent_pairs };

struct PlaneEncoding {
  PlaneLayout layout{};
  /// The stored size of each plane. A plane that has its full size is raw.
  std::array<std::uint32_t, most_planes> sizes{};
  Recoding recoding = Recoding::none;

  [[nodiscard]] std::size_t plane_count() const { return layout.width + (recoding == Recoding::none ? 0 : 1); }

  /// The full size of a plane, in a chunk of `count` elements. For the rare ones it is a bound.
  [[nodiscard]] std::size_t plane_size(std::size_t index, std::size_t count) const {
    if (recoding == Recoding::magnitudes && index == layout.width - 2) return count / 4 * 3;
    return recoding == Recoding::exponent_pairs && index == layout.width - 1 ? count / 2 : count;
  }

  [[nodiscard]] std::uint64_t stored_size() const {
    std::uint64_t total = 0;
    for (const std::uint32_t size : sizes) total += size;
    return total;
  }
};

enum class Effort : std::uint8_t { fast, max };

[[nodiscard]] PlaneLayout plane_layout_for(DType dtype);

/// Fills the start of `output`, which is as large as `input`. Returns nothing where that would save too little.
[[nodiscard]] std::optional<PlaneEncoding> compress_planes(Bytes input, PlaneLayout layout, MutableBytes output,
                                                           Effort effort = Effort::fast);

/// `stored` has encoding.stored_size() bytes, and `output` a whole number of elements. Throws Error: corrupt.
void decompress_planes(Bytes stored, const PlaneEncoding& encoding, MutableBytes output);

}  // namespace tensorctl
