// Accounts for the tensors and arrays of a pickle that building its tree never came to.
#pragma once

#include "formats/pytorch/tensor_rebuilder.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::pytorch {

/// Goes through every node, reachable or not, so it needs no knowledge of how the tree was built. A second copy of a
/// view that `checkpoint` has is no loss. Throws Error: limit.
void report_unplaced(const pickle::Pickle& pickle, TensorRebuilder& rebuilder, const std::string& file_label,
                     Checkpoint& checkpoint);

}  // namespace tensorctl::pytorch
