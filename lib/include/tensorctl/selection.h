// Choosing and renaming tensors.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl {

/// Replaces every match of a regular expression (RE2's syntax) in a name. \1 to \9 in `text` stand for its groups.
struct Rename {
  std::string pattern{};
  std::string text{};
};

/// Which tensors an operation sees, and under which names. The order is subtree, include, exclude, renames.
struct Selection {
  /// If there are any, a tensor must match one of these globs, in which `*` also crosses "." and "/".
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  /// A path such as "state_dict" or "model.encoder". What lies under it becomes the whole, and loses that prefix.
  std::string subtree{};
  /// Each works on the result of the one before.
  std::vector<Rename> renames{};

  /// True if no tensor is left out.
  [[nodiscard]] bool selects_all() const { return include.empty() && exclude.empty() && subtree.empty(); }
};

/// The checkpoint with only the selected tensors, in the metadata tree too. New names hold in the graph and in the
/// tree, where a key is renamed whole if all its tensors follow, and otherwise each moves to the nearest map that its
/// new name lies under. The graph keeps its nodes.
/// Throws Error: not_found for a path or pattern that matches nothing, since that is nearly always a typing mistake;
/// invalid_argument for a bad regular expression, or names that collide.
[[nodiscard]] Checkpoint select(Checkpoint checkpoint, const Selection& selection);

}  // namespace tensorctl
