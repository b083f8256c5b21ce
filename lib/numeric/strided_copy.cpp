// Uses the transposing kernels where an axis is contiguous on each side.
#include "numeric/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "numeric/kernels.h"

namespace tensorctl {
namespace {

/// Goes in tiles, so that a transpose uses each cache line whole on both sides.
template <std::size_t width>
void copy_plane(const std::byte* from, std::byte* to, const Axis rows, const Axis columns) {
  if (columns.from_stride == width) {
    for (std::int64_t row = 0; row < rows.size; ++row) {
      std::memcpy(to + row * rows.to_stride, from + row * rows.from_stride,
                  static_cast<std::size_t>(columns.size) * width);
    }
    return;
  }
  if (rows.from_stride == width && columns.to_stride == width &&
      kernels().transpose({from, columns.from_stride, to, rows.to_stride, rows.size, columns.size}, width)) {
    return;
  }
  constexpr std::int64_t tile = 32;
  for (std::int64_t first_row = 0; first_row < rows.size; first_row += tile) {
    for (std::int64_t first_column = 0; first_column < columns.size; first_column += tile) {
      const std::int64_t end_column = std::min(columns.size, first_column + tile);
      for (std::int64_t row = first_row; row < std::min(rows.size, first_row + tile); ++row) {
        for (std::int64_t column = first_column; column < end_column; ++column) {
          std::memcpy(to + row * rows.to_stride + column * std::int64_t{width},
                      from + row * rows.from_stride + column * columns.from_stride, width);
        }
      }
    }
  }
}

template <std::size_t width>
void copy_box(const std::byte* from, std::byte* to, std::span<const Axis> axes) {
  if (axes.size() == 2) return copy_plane<width>(from, to, axes[0], axes[1]);
  for (std::int64_t index = 0; index < axes[0].size; ++index) {
    copy_box<width>(from + index * axes[0].from_stride, to + index * axes[0].to_stride, axes.subspan(1));
  }
}

}  // namespace

void copy_strided(const std::byte* from, std::byte* to, std::vector<Axis> axes, std::size_t element_bytes) {
  while (axes.size() < 2) axes.insert(axes.begin(), Axis());
  if (axes.back().from_stride != static_cast<std::int64_t>(element_bytes)) {
    // Tile the target's fastest axis against the source's.
    const auto fastest = std::min_element(axes.begin(), axes.end() - 1, [](const Axis& left, const Axis& right) {
      return std::pair(left.size == 1, std::abs(left.from_stride)) <
             std::pair(right.size == 1, std::abs(right.from_stride));
    });
    std::rotate(fastest, fastest + 1, axes.end() - 1);
  }
  switch (element_bytes) {
    case 1: return copy_box<1>(from, to, axes);
    case 2: return copy_box<2>(from, to, axes);
    case 4: return copy_box<4>(from, to, axes);
    case 8: return copy_box<8>(from, to, axes);
    default: return copy_box<16>(from, to, axes);
  }
}

}  // namespace tensorctl
