// All that a folder holds, at any depth.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/location.h"

namespace tensorctl {

struct FolderFile {
  /// From the folder, with "/" between the parts.
  std::string name;
  std::uint64_t byte_size = 0;
};

/// The regular files, sorted by name. Links to folders are not followed. Throws Error: io.
[[nodiscard]] std::vector<FolderFile> list_files_below(const Location& folder);

}  // namespace tensorctl
