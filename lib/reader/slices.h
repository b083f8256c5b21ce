// Slices of a tensor along any of its axes.
#pragma once

#include <vector>

#include "tensorctl/reader.h"

namespace tensorctl::embedded {

/// The rows and slices that the options ask for: nothing without any, one range where only rows are cut, and otherwise
/// a range for each axis. Throws Error: invalid_argument.
[[nodiscard]] std::vector<RowRange> box_to_read(const Shape& shape, const ReadOptions& options);

[[nodiscard]] Shape shape_of(std::span<const RowRange> box);

/// The row-major values in a box that has a range for each axis. Only those are converted to `dtype`, where the blocks
/// allow it. Throws Error: unsupported.
[[nodiscard]] StoragePtr content_in_box(const Tensor& tensor, std::vector<RowRange> box, DType dtype);

}  // namespace tensorctl::embedded
