// The folders of Orbax. An item is one saved tree, a step is an item or holds some, and a manager's root holds steps.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/kit/input_format.h"

namespace tensorctl::orbax {

inline constexpr std::string_view tree_name = "_METADATA";
inline constexpr std::string_view step_mark = "_CHECKPOINT_METADATA";
/// Older saves have the tree, and its small leaves, in this msgpack file.
inline constexpr std::string_view aggregate_name = "checkpoint";
inline constexpr std::string_view manifest_name = "manifest.ocdbt";

[[nodiscard]] bool is_aggregate(const Input& file);

/// The file that describes the tree, if the folder is an item.
[[nodiscard]] std::optional<Location> find_tree_file(const Location& folder);

/// True for a step or an item that was never committed.
[[nodiscard]] bool is_unfinished(const Location& folder);

struct Steps {
  /// By rising number.
  std::vector<std::string> finished;
  std::vector<std::string> unfinished;
};

/// None for a folder that is no manager's root.
[[nodiscard]] Steps find_steps_in(const Location& root, std::span<const std::string> names);

/// For an item, a step, or a root, which stands for its latest step. Throws Error (not_found) if none is finished.
[[nodiscard]] std::optional<Location> find_entry(const Folder& folder);

[[nodiscard]] SubfolderKinds sort_subfolders(const Folder& folder);

}  // namespace tensorctl::orbax
