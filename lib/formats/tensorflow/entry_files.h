// From the many ways to name a TensorFlow model to the one file that is opened.
#pragma once

#include <optional>

#include "formats/kit/input_format.h"

namespace tensorctl::tensorflow {

/// For a prefix, a SavedModel, or a folder with a "checkpoint" file.
[[nodiscard]] std::optional<Location> find_entry(const Folder& folder);

/// For a data file, "model.ckpt.data-00000-of-00002", what comes before ".data".
[[nodiscard]] std::optional<std::string_view> find_bundle_prefix(std::string_view name);

/// For a data file, a .meta file or a "checkpoint" file: the index that it belongs to, which may not exist.
[[nodiscard]] std::optional<Location> find_index_of(const Input& input);

}  // namespace tensorctl::tensorflow
