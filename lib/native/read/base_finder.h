// Where the base of an incremental checkpoint may lie, and how it is found.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "io/opener.h"
#include "tensorctl/error.h"

namespace tensorctl::native {

struct BaseFinder {
  /// Of the incremental file.
  Location place;
  const Opener& opener;
  /// Used instead of whatever is on disk, if set.
  const Checkpoint* open_already = nullptr;
};

/// True for a relative path that climbs one folder at most. A file from a stranger gets to name nothing else.
[[nodiscard]] bool is_within_reach(const std::filesystem::path& relative);

/// Opening a pipe or a device could block, or do worse.
[[nodiscard]] bool is_file_or_folder(const Location& place);

/// The file whose folder `relative` starts from. A link such as "latest" may stand in another folder than the file that
/// it leads to, and then the base is looked for beside that file first.
[[nodiscard]] Location anchor_of(const Location& file, const Key& relative);

/// Where `relative` leads from the folder of `anchor`. The path does not grow with each link of a chain.
[[nodiscard]] Location place_beside(const Location& anchor, const Key& relative);

struct OpenedBase {
  Location place;
  Checkpoint checkpoint{};
  /// Why it did not open.
  std::optional<Error> problem{};
};

/// One rank's piece is refused where a user names it, but what was stored against one must still open.
[[nodiscard]] Checkpoint open_as_base(const Opener& opener, const Location& place, LoadOptions options);

/// Adds the chain to `origin`, with a note if it is broken. Throws only Error (limit).
[[nodiscard]] OpenedBase open_base(const std::string& relative, const BaseFinder& finder, const LoadOptions& options,
                                   Origin& origin);

}  // namespace tensorctl::native
