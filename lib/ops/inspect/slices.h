// NumPy's basic indexing.
#pragma once

#include <string_view>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// The indices start, start + step ... along one axis.
struct AxisSlice {
  std::int64_t start = 0;
  std::int64_t step = 1;
  std::int64_t count = 0;
  /// A single index, whose axis is not in the result.
  bool is_index = false;
};

/// NumPy's basic indexing. There is one result for each axis of `shape`. Throws Error: invalid_argument.
[[nodiscard]] std::vector<AxisSlice> parse_slices(std::string_view slices, const Shape& shape);

}  // namespace tensorctl
