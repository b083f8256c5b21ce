// The folders that torch.distributed.checkpoint writes.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::pytorch {

/// Takes the data file of one rank, which looks like a file of torch.save, only to refuse it.
extern const InputFormat rank_file_format;

/// The hidden index of such a folder, or the first where each rank wrote its own.
/// Throws Error (not_found) where it has the ranks' files and no index.
[[nodiscard]] std::optional<Location> find_distributed_index(const Folder& folder);
[[nodiscard]] bool is_distributed_index(const Input& input);
[[nodiscard]] Checkpoint open_distributed(const Input& index);

}  // namespace tensorctl::pytorch
