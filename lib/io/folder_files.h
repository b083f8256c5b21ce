// What a folder holds, for formats that are unpacked archives.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tensorctl {

struct FolderFile {
  /// From the folder, with "/" between the parts.
  std::string name;
  std::uint64_t byte_size = 0;
};

/// The regular files at any depth, sorted by name. Links to folders are not followed. Throws Error: io.
[[nodiscard]] std::vector<FolderFile> list_files_below(const std::filesystem::path& folder);

/// The path of the one thing in a folder. Nothing if it holds more or less, or is no folder.
[[nodiscard]] std::optional<std::filesystem::path> find_only_entry(const std::filesystem::path& folder);

}  // namespace tensorctl
