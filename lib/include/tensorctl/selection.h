#pragma once

#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// Which tensors an operation sees. In globs, `*` also crosses "." and "/".
struct Selection {
  /// If there are any, a tensor must match one of them.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};

  [[nodiscard]] bool selects_all() const { return include.empty() && exclude.empty(); }
};

/// The checkpoint with only the selected tensors, in the metadata tree too. The graph is left as it is.
/// Throws Error (not_found) for a pattern that matches nothing, since that is nearly always a typing mistake.
[[nodiscard]] Checkpoint select(Checkpoint checkpoint, const Selection& selection);

}  // namespace tensorctl
