// Opening a .tckpt file.
#pragma once

#include <string>

#include "native/read/base_finder.h"

namespace tensorctl::native {

inline constexpr std::string_view format_name = "tckpt";

/// Also true for a file that was cut inside its magic.
[[nodiscard]] bool starts_as_native(Bytes head);
[[nodiscard]] bool ends_as_native(const Storage& file);

/// Reads the trailer and the manifest. `label` names the file in the errors of later reads.
[[nodiscard]] Checkpoint read_checkpoint(const StoragePtr& file, const std::string& label, const LoadOptions& options,
                                         const BaseFinder& finder);

}  // namespace tensorctl::native
