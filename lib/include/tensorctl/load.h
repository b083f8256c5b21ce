// Opening a checkpoint.
#pragma once

#include <filesystem>
#include <string>

#include "tensorctl/checkpoint.h"
#include "tensorctl/load_options.h"

namespace tensorctl {

/// Opens a checkpoint in any format, recognised by its content: a file, a model folder, a shard index, or "-" for
/// standard input. Reads and checks the index only.
/// Throws Error: not_found, corrupt, unsupported, limit, io.
[[nodiscard]] Checkpoint load(const std::filesystem::path& path, const LoadOptions& options = {});

/// Opens a single-file checkpoint from bytes that are anywhere else. `label` stands for the file in messages.
[[nodiscard]] Checkpoint load(StoragePtr file, const std::string& label, const LoadOptions& options = {});

}  // namespace tensorctl
