// How a format describes itself. Each folder has one of these, and catalog/formats.cpp lists them.
#pragma once

#include <functional>
#include <vector>

#include "formats/kit/file_names.h"
#include "formats/kit/input_format.h"
#include "formats/kit/output_format.h"

namespace tensorctl {

struct FileEnding {
  /// In lower case.
  std::string_view text;
  NameKind kind = NameKind::weights;
};

/// Gives the new form of a path in the metadata, or nothing for one that is gone. The root's path is empty.
using PathChange = std::function<std::optional<std::string>(const std::string& path)>;

/// For a format that leaves marks of its own in a checkpoint. Each function ignores a checkpoint that has none.
struct TreeHooks {
  /// Keeps what the residue says about paths true when they change. `of_module` is for paths that name no value.
  void (*move_paths)(Residue& residue, const PathChange& of_owner, const PathChange& of_module);
  /// The tensors that a framework would not count among the model's, in the checkpoint's order.
  std::vector<std::string> (*names_outside_model)(const Checkpoint& checkpoint);
  /// Makes them count.
  void (*adopt_into_model)(Checkpoint& checkpoint);
};

struct Format {
  std::vector<const InputFormat*> readers{};
  std::vector<const OutputFormat*> writers{};
  std::vector<FileEnding> endings{};
  /// For the names of its parts that no ending tells. It is asked first, and may be null.
  std::optional<NameKind> (*kind_of_part)(std::string_view name) = nullptr;
  const TreeHooks* tree_hooks = nullptr;
  /// For its own names of files that hold an optimizer's state and the like. May be null.
  bool (*is_training_state)(std::string_view name) = nullptr;
};

}  // namespace tensorctl
