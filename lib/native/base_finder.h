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
};

/// True for a relative path that climbs one folder at most. A file from a stranger gets to name nothing else.
[[nodiscard]] bool is_within_reach(const std::filesystem::path& relative);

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
