// The first container of torch.save: a tar archive with the members "storages", "tensors" and "pickle".
#pragma once

#include "formats/kit/input_format.h"
#include "formats/pytorch/tree_builder.h"

namespace tensorctl::pytorch {

[[nodiscard]] bool starts_as_legacy_tar(std::string_view head);

/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Value read_legacy_tar(const Input& input, const std::string& path, Unpickled& into);

}  // namespace tensorctl::pytorch
