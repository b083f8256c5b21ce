// Applies a selection.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tensorctl/selection.h"

namespace re2 {
class RE2;
}

namespace tensorctl {

/// Applies one Selection to several checkpoints, where a pattern need only match in one of them.
class Selector {
 public:
  /// Throws Error: invalid_argument (a bad regular expression).
  explicit Selector(const Selection& selection);

  /// A checkpoint that lacks the subtree is taken whole. Throws Error: invalid_argument (names collide).
  [[nodiscard]] Checkpoint apply(Checkpoint checkpoint);
  /// Throws Error: not_found.
  void require_every_pattern_matched() const;

 private:
  void take_subtree(Checkpoint& checkpoint);
  void filter(Checkpoint& checkpoint);
  void rename(Checkpoint& checkpoint);

  const Selection& selection_;
  std::vector<std::shared_ptr<const re2::RE2>> expressions_;
  bool has_found_subtree_ = false;
  std::string subtree_hint_;
  std::set<std::string> matched_globs_;
  std::map<std::string, std::string> glob_hints_;
  std::vector<bool> has_matched_rename_;
};

/// True if `include` and `exclude` let the name through.
[[nodiscard]] bool passes_globs(const Selection& selection, const std::string& name);

/// Keeps the tensors that `keeps` picks. The others also leave the metadata tree.
void keep_tensors(Checkpoint& checkpoint, const std::function<bool(const std::string&)>& keeps);

}  // namespace tensorctl
