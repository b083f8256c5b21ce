// Copies elements between two layouts in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tensorctl {

struct Axis {
  std::int64_t size = 1;
  /// In bytes.
  std::int64_t from_stride = 0;
  std::int64_t to_stride = 0;
};

/// Copies a box of elements of 1, 2, 4, 8 or 16 bytes. The axes are ordered by falling `to_stride`, and the last of
/// them is contiguous in the target.
void copy_strided(const std::byte* from, std::byte* to, std::vector<Axis> axes, std::size_t element_bytes);

}  // namespace tensorctl
