// Questions about an output format that can be answered before anything is written.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/loss.h"

namespace tensorctl {

[[nodiscard]] std::vector<std::string_view> output_formats();

/// One of output_formats(), by the path's extension in any letter case. Does not look at the disk.
[[nodiscard]] std::optional<std::string_view> find_output_format(const std::filesystem::path& path);

/// What one of output_formats() would not keep of the tensors and the metadata. Reads no weights.
/// Throws Error: invalid_argument (no such format), unsupported (it cannot be written at all).
[[nodiscard]] std::vector<Loss> losses_in_format(const Checkpoint& checkpoint, std::string_view format);

}  // namespace tensorctl
