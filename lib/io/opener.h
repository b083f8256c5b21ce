// What lower layers need of the catalog above them, which passes it in.
#pragma once

#include <filesystem>

#include "io/location.h"
#include "tensorctl/checkpoint.h"
#include "tensorctl/load_options.h"

namespace tensorctl {

struct Opener {
  /// For a path that the user gave, such as LoadOptions::moved_base.
  Location (*locate)(const std::filesystem::path& given);
  /// A checkpoint in any format that the caller knows.
  Checkpoint (*open)(const Location& location, const LoadOptions& options);
};

[[nodiscard]] inline OpenOptions open_options(const LoadOptions& options) {
  return {options.map, options.mappings.get()};
}

}  // namespace tensorctl
