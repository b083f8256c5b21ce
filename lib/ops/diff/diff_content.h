// Pairs tensors by their values, whatever their names.
#pragma once

#include <vector>

#include "tensorctl/diff.h"

namespace tensorctl {

struct ContentMatch {
  const Tensor* a;
  const Tensor* b;
  bool is_transposed = false;
  double max_abs = 0;
};

/// A match for every tensor, on either side, that has one. Axes of size 1 are ignored.
[[nodiscard]] std::vector<ContentMatch> match_by_content(const Checkpoint& a, const Checkpoint& b,
                                                         const DiffOptions& options);

}  // namespace tensorctl
