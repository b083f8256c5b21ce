// The two ways in which Keras wraps HDF5 files.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::hdf5 {

/// A .keras file: a zip archive of the weights and two JSON files.
extern const InputFormat keras_archive_format;

/// The JSON index of shards, from Keras or from transformers.
extern const InputFormat shard_index_format;

}  // namespace tensorctl::hdf5
