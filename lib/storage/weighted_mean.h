// A storage with the mean of others.
#pragma once

#include <vector>

#include "tensorctl/storage.h"

namespace tensorctl {

struct MeanTerm {
  StoragePtr values;
  /// This and the dtype of the mean must pass is_cast_target().
  DType dtype;
  double weight;
};

/// `count` elements, each summed in f64 and divided by the sum of the weights, as they are read. There must be a term.
/// Reading a mean that overflows `dtype` throws Error (lossy).
[[nodiscard]] StoragePtr weighted_mean(const std::vector<MeanTerm>& terms, DType dtype, std::uint64_t count);

}  // namespace tensorctl
