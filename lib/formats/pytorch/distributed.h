// The folders that torch.distributed.checkpoint writes.
#pragma once

#include "formats/format.h"

namespace tensorctl::pytorch {

/// The hidden index of such a folder. Throws Error (not_found) where it has the ranks' files and no index.
[[nodiscard]] std::optional<std::filesystem::path> find_distributed_index(const std::filesystem::path& folder);
[[nodiscard]] bool is_distributed_index(const Input& input);
[[nodiscard]] Checkpoint open_distributed(const Input& index);

}  // namespace tensorctl::pytorch
