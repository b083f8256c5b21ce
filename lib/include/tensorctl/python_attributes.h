// Attributes of Python objects, such as the `_metadata` of a state dict. They travel in a checkpoint's residue, so that
// torch gets them back.
#pragma once

#include "tensorctl/residue.h"
#include "tensorctl/value.h"

namespace tensorctl::pytorch {

/// Each key is the path of a dict or the name of a tensor, and each value a map of its attributes.
[[nodiscard]] Residue residue_of(Map attributes);

/// Empty for the residue of any other format.
[[nodiscard]] Map attributes_in(const Residue& residue);

}  // namespace tensorctl::pytorch
