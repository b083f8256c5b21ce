// TensorFlow's checkpoints, SavedModels and frozen graphs.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::tensorflow {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::tensorflow
