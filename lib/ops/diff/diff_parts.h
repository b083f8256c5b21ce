// What a diff of two model folders says beyond their tensors.
#pragma once

#include "catalog/folder/parts.h"
#include "tensorctl/diff.h"

namespace tensorctl {

struct FolderSide {
  /// Null unless the side is a whole folder.
  std::shared_ptr<const ModelFolder> model{};
  std::vector<Part> parts{};
};

/// Lists the parts, and adds the components to the checkpoint.
[[nodiscard]] FolderSide open_side(Checkpoint& checkpoint);

/// Adds the changes in companions and in the graphs and metadata of components, and names what is not compared.
void diff_parts(const FolderSide& a, const FolderSide& b, DiffReport& report);

}  // namespace tensorctl
