// A dataset as a lazy tensor.
#pragma once

#include "formats/hdf5/datatype.h"
#include "formats/hdf5/object_header.h"

namespace tensorctl::hdf5 {

/// Gives `tensor`, which has the dataset's shape, its dtype and its values. `stated_dtype` is the attribute by which
/// Keras says what an opaque type is. Only strings are read at once. Throws Error: corrupt, unsupported, limit.
void read_dataset(File& file, GlobalHeaps& heaps, const ObjectHeader& header, const Dataspace& space,
                  std::string_view stated_dtype, Tensor& tensor);

}  // namespace tensorctl::hdf5
