// Which file a model folder opens as.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "formats/kit/input.h"

namespace tensorctl {

struct FolderEntry {
  std::string name;
  /// Says which file was taken, where there was a choice.
  std::string note{};
};

/// The name that loaders expect for the same kind of model as `source_name`, with another extension.
[[nodiscard]] std::string conventional_name(std::string_view source_name, std::string_view extension);

/// True if both name the same kind of model, and a folder that has both is loaded from the first.
[[nodiscard]] bool is_loaded_instead_of(std::string_view name, std::string_view other_name);

/// True if loaders look for weights under this very name.
[[nodiscard]] bool is_conventional_name(const std::string& name);

/// True if loaders would take both for the same kind of model, whatever their formats and variants.
[[nodiscard]] bool is_same_kind_of_weights(std::string_view name, std::string_view other_name);

[[nodiscard]] bool has_variant(const Folder& folder, const std::string& variant);

/// The weights file or shard index that stands for a folder: that of `variant`, or else the one that its config has
/// `named`, or else the usual one. Throws Error: not_found, invalid_argument (ambiguous).
[[nodiscard]] FolderEntry find_model_entry(const Folder& folder, const std::string& variant = {},
                                           const std::string& named = {});

}  // namespace tensorctl
