// Reading an HDF5 file: each dataset is a tensor, named by its path, and attributes are metadata.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl::hdf5 {

/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Checkpoint read_hdf5(const Input& input);

}  // namespace tensorctl::hdf5
