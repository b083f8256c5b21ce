// An array in zarr 2 or 3: a JSON description, and a value for each chunk.
#pragma once

#include "formats/kit/blocked_tensors.h"
#include "formats/orbax/stored_values.h"
#include "tensorctl/load_options.h"

namespace tensorctl::orbax {

struct ZarrSource {
  StoredValues& values;
  /// Where false, a chunk that holds only the fill value may have been left out.
  bool stores_every_chunk;
  const LoadOptions& options;
  BlockedTensors& blocked;
};

/// The array whose keys start with `key` and a slash, which are marked as used. One that cannot be read is blocked.
/// Throws Error: limit, io.
[[nodiscard]] Tensor read_zarr_array(const ZarrSource& source, const std::string& key, std::string tensor_name);

}  // namespace tensorctl::orbax
