// HDF5 files, and the archives and shards of Keras, which hold such files.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::hdf5 {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::hdf5
