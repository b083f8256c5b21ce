// The kinds of TensorFlow file that we read.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::tensorflow {

/// Checkpoint bundles.
extern const InputFormat bundle_format;
/// SavedModels and frozen graphs.
extern const InputFormat graph_format;

}  // namespace tensorctl::tensorflow
