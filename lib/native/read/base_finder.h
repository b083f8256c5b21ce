// Where the base of an incremental checkpoint may lie, and how it is found.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "tensorctl/error.h"
#include "tensorctl/load.h"

namespace tensorctl::native {

using OpenCheckpoint = Checkpoint (*)(const std::filesystem::path&, const LoadOptions&);

struct BaseFinder {
  /// Of the incremental file. Empty where it has none.
  std::filesystem::path path;
  OpenCheckpoint open;
  /// Used instead of whatever is on disk, if set.
  const Checkpoint* open_already = nullptr;
};

/// True for a relative path that climbs one folder at most. A file from a stranger gets to name nothing else.
[[nodiscard]] bool is_within_reach(const std::filesystem::path& relative);

/// Opening a pipe or a device could block, or do worse.
[[nodiscard]] bool is_file_or_folder(const std::filesystem::path& path);

/// The file whose folder `relative` starts from. A link such as "latest" may stand in another folder than the file that
/// it leads to, and then the base is looked for beside that file first.
[[nodiscard]] std::filesystem::path anchor_of(const std::filesystem::path& file, const std::filesystem::path& relative);

/// Where `relative` leads from the folder of `anchor`. The path does not grow with each link of a chain.
[[nodiscard]] std::filesystem::path place_beside(const std::filesystem::path& anchor,
                                                 const std::filesystem::path& relative);

struct OpenedBase {
  std::string path;
  Checkpoint checkpoint{};
  /// Why it did not open.
  std::optional<Error> problem{};
};

/// Adds the chain to `origin`, with a note if it is broken. Throws only Error (limit).
[[nodiscard]] OpenedBase open_base(const std::string& relative, const BaseFinder& finder, const LoadOptions& options,
                                   Origin& origin);

}  // namespace tensorctl::native
