// Opens a model folder as its main part, or as its components together, and remembers the way to its other parts.
#pragma once

#include <string>
#include <vector>

#include "formats/kit/input.h"

namespace tensorctl {

struct Component {
  /// Its path from the model's folder.
  std::string name;
  Checkpoint checkpoint;
};

/// What Origin::model_folder points to.
struct ModelFolder {
  Location place;
  LoadOptions options;
  /// False where the user named only a shard index in it.
  bool is_named = true;
  /// Without a main part, the checkpoint holds the tensors of all components, each under its component's name.
  bool has_main = true;
  std::vector<Component> components{};
  /// What stands for other components on disk, such as their mean over several folders.
  std::vector<Component> replaced{};
  /// True for a mean, in which a component that is not among those has no part.
  bool is_mean = false;
};

/// True if a verdict on the checkpoint speaks for a whole folder.
[[nodiscard]] inline bool is_whole_model(const Origin& origin) {
  return origin.model_folder && origin.model_folder->is_named;
}

/// For a folder that no format claims. Throws Error: not_found, invalid_argument (ambiguous), and what loading throws.
[[nodiscard]] Checkpoint open_model_folder(const Folder& folder, const LoadOptions& options);

/// For a checkpoint that `named` has opened in any other way.
void attach_model_folder(Checkpoint& checkpoint, const Location& named, bool is_folder, const LoadOptions& options);

/// Adds the component's tensors as "NAME.TENSOR", and its files and whatever it left unread.
void add_with_prefix(const Component& component, Checkpoint& whole);

/// Adds the files of another input, and what it says about them.
void add_origin(const Origin& other, Origin& origin);

}  // namespace tensorctl
