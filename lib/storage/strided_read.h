// Reads a strided view from its storage, through a window of a few MiB.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "numeric/strided_copy.h"
#include "tensorctl/storage.h"

namespace tensorctl {

/// The most bytes of a source that are fetched at a time.
inline constexpr std::int64_t strided_window_bytes = std::int64_t{2} << 20;

/// Elements at regular distances in a source. The axes are as copy_strided() wants them.
struct StridedBox {
  std::vector<Axis> axes;
  /// Where the first element lies in the source.
  std::int64_t origin = 0;
  std::int64_t element_bytes = 1;

  /// The lowest byte of the source that it touches.
  [[nodiscard]] std::int64_t low() const;
  /// The distance from there to the end of the highest.
  [[nodiscard]] std::int64_t span() const;
};

using BoxReader = std::function<void(const StridedBox& box, std::byte* to)>;

/// Takes the row-major bytes of `view` from `begin` on apart into boxes: a part of a row, whole rows, and a part of a
/// row. A box has the axes of the view, and has the size 1 in the first `single_axes` of them.
void for_each_box(const StridedBox& view, std::size_t single_axes, std::int64_t begin, MutableBytes into,
                  const BoxReader& read);

/// Goes through the source from its low end to its high end, and skips long gaps.
void read_box(const Storage& source, StridedBox box, std::byte* to);

}  // namespace tensorctl
