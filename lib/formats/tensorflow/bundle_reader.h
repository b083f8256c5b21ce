// Reading checkpoint bundles.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::tensorflow {

/// Adds the tensors of the bundle whose index this is, and its files.
void read_bundle(const Input& index, Checkpoint& checkpoint);

}  // namespace tensorctl::tensorflow
