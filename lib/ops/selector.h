#pragma once

#include <set>
#include <string>

#include "tensorctl/selection.h"

namespace tensorctl {

/// Applies one Selection to several checkpoints, where a pattern need only match in one of them.
class Selector {
 public:
  explicit Selector(const Selection& selection) : selection_(selection) {}

  [[nodiscard]] Checkpoint apply(Checkpoint checkpoint);
  /// Throws Error: not_found.
  void require_every_pattern_matched() const;

 private:
  [[nodiscard]] bool matches_any(const std::vector<std::string>& globs, const std::string& name);

  const Selection& selection_;
  std::set<std::string> matched_;
};

}  // namespace tensorctl
