// Compares the values of many pairs of tensors in one scan.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "numeric/difference.h"
#include "tensorctl/diff.h"
#include "tensorctl/tensor.h"

namespace tensorctl {

/// Two tensors of one shape, whose dtypes are equal or comparable.
struct TensorPair {
  const Tensor* a;
  const Tensor* b;
};

/// Streams through all pairs at once. Without a tolerance, tensors of one dtype are compared by their bits, and others
/// by their values.
[[nodiscard]] std::vector<Difference> compare_pairs(std::span<const TensorPair> pairs,
                                                    const std::optional<Tolerance>& tolerance, unsigned threads);

/// What makes equal elements mean different things. Empty if nothing does.
[[nodiscard]] std::string difference_in_meaning(const Tensor& a, const Tensor& b);

/// A view of a matrix. Empty for other tensors, and for layouts that cannot have strides.
[[nodiscard]] std::optional<Tensor> transposed(const Tensor& tensor);

/// Over the pairs in which both values are finite.
[[nodiscard]] double relative_l2_of(const Difference& difference);

[[nodiscard]] Distance distance_of(const Difference& difference, const Shape& shape);

}  // namespace tensorctl
