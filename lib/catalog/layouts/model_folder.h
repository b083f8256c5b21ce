#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl {

struct FolderEntry {
  std::filesystem::path path;
  /// Says which file was taken, where there was a choice.
  std::string note{};
};

/// The names in a folder, sorted. Throws Error: io.
[[nodiscard]] std::vector<std::string> list_folder(const std::filesystem::path& folder);

/// The name that loaders expect for the same kind of model as `source_name`, with another extension.
[[nodiscard]] std::string conventional_name(std::string_view source_name, std::string_view extension);

/// True if both name the same kind of model, and a folder that has both is loaded from the first.
[[nodiscard]] bool is_loaded_instead_of(std::string_view name, std::string_view other_name);

/// True if one of these names is that of weights, or of their shards or index, as loaders look for them.
[[nodiscard]] bool has_conventional_weights(const std::vector<std::string>& names);

/// The weights file or shard index that stands for a folder. Throws Error: not_found, invalid_argument (ambiguous).
[[nodiscard]] FolderEntry find_model_entry(const std::filesystem::path& folder);

}  // namespace tensorctl
