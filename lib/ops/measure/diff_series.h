// Compares each version of some tensors with the one before, and reads every version once.
#pragma once

#include <span>
#include <vector>

#include "numeric/difference.h"

namespace tensorctl {

/// Two or more versions of one tensor, the oldest first.
using TensorSeries = std::vector<const Tensor*>;

/// True if they have one dtype and shape, and can be read anywhere without much being kept.
[[nodiscard]] bool can_compare_in_series(const TensorSeries& versions);

/// For each series, what compare_pairs() gives for each pair of neighbours. Throws what reading throws.
[[nodiscard]] std::vector<std::vector<Difference>> compare_series(std::span<const TensorSeries> all, unsigned threads);

}  // namespace tensorctl
