// One checkpoint from the torch.save files of all ranks.
#pragma once

#include "formats/kit/input.h"
#include "formats/pytorch/tree_builder.h"

namespace tensorctl::pytorch {

/// `first` is what `input` holds. The other ranks' files are opened if the user named their folder.
/// Throws Error: invalid_argument (the file was named, and is only a piece), not_found (a rank), corrupt, limit.
[[nodiscard]] Checkpoint join_ranks(const Input& input, Unpickled first);

}  // namespace tensorctl::pytorch
