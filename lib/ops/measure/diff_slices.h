// Prepares indexed slices for a comparison.
#pragma once

#include <memory>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// Two indexed slices without the rows that neither has, which are zero in both.
struct CommonRows {
  Tensor a;
  Tensor b;
  std::vector<std::int64_t> rows;

  /// Where an element of `a` or `b` lies in the whole tensor.
  [[nodiscard]] std::uint64_t dense_index(std::uint64_t index) const;
};

/// Null unless both are indexed slices. They must have one shape. Throws what reading throws.
[[nodiscard]] std::unique_ptr<const CommonRows> find_common_rows(const Tensor& a, const Tensor& b);

}  // namespace tensorctl
