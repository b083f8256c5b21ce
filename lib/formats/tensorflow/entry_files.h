// From the many ways to name a TensorFlow model to the one file that is opened.
#pragma once

#include <filesystem>
#include <optional>

#include "formats/kit/format.h"

namespace tensorctl::tensorflow {

/// For a prefix, a SavedModel, or a folder with a "checkpoint" file.
[[nodiscard]] std::optional<std::filesystem::path> find_entry(const std::filesystem::path& path);

/// For a data file, a .meta file or a "checkpoint" file: the index that it belongs to, which may not exist.
[[nodiscard]] std::optional<std::filesystem::path> find_index_of(const Input& input);

}  // namespace tensorctl::tensorflow
