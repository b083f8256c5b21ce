#pragma once

#include "io/local/write/file_system.h"
#include "tensorctl/convert.h"

namespace tensorctl {

/// convert(), with every change on disk made through `file_system`.
ConvertReport convert_through(FileSystem& file_system, Checkpoint checkpoint, const std::filesystem::path& output,
                              const ConvertOptions& options);

}  // namespace tensorctl
