// The two checksums of HDF5.
#pragma once

#include "tensorctl/storage.h"

namespace tensorctl::hdf5 {

/// Bob Jenkins' lookup3 with the seed 0, with which the newer structures end.
[[nodiscard]] std::uint32_t lookup3(Bytes bytes);

/// True if `stored` is the Fletcher-32 of a chunk.
[[nodiscard]] bool has_fletcher32(Bytes bytes, std::uint32_t stored);

}  // namespace tensorctl::hdf5
