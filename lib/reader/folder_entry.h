// Which file a folder opens as.
#pragma once

#include "io/location.h"

namespace tensorctl::embedded {

/// The weights or the index that transformers, diffusers or PEFT would load, or else the only model in the folder.
/// Throws Error: not_found, invalid_argument (there are several), unsupported, io.
[[nodiscard]] Location entry_of_folder(const Location& folder);

}  // namespace tensorctl::embedded
