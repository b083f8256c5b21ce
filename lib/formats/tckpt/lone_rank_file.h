// The file of one rank is an ordinary .tckpt file, so it can be opened without its set.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::rank_set {

/// Refuses the file of a rank that holds pieces of larger tensors. Under another name it opens, and the other pieces
/// are unread. Throws Error: invalid_argument.
void check_not_lone_rank_file(const Input& input, Checkpoint& checkpoint);

}  // namespace tensorctl::rank_set
