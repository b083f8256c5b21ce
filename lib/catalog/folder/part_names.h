// The conventions by which the Hugging Face libraries, and those around them, name the parts of a model.
#pragma once

#include <string>
#include <vector>

#include "formats/kit/input.h"
#include "tensorctl/part_role.h"

namespace tensorctl {

/// Of a diffusers pipeline, and of a sentence-transformers model.
inline constexpr std::string_view pipeline_index_name = "model_index.json";
inline constexpr std::string_view module_list_name = "modules.json";
/// The key by which a config names its weights.
inline constexpr std::string_view weights_key = "transformers_weights";

[[nodiscard]] bool is_training_state_name(std::string_view name);

/// For a file of weights that its folder does not open as. `chosen` is the one that it does, and may be empty.
[[nodiscard]] PartRole role_of_other_weights(std::string_view name, std::string_view chosen);

/// Nothing where the name of a subfolder does not tell.
[[nodiscard]] std::optional<PartRole> find_role_of_folder(std::string_view name);

/// The subfolders that either list says hold weights. The empty name is the folder itself.
[[nodiscard]] std::vector<std::string> find_listed_components(const Folder& folder, const Limits& limits);

}  // namespace tensorctl
