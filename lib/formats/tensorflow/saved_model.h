// Reading SavedModels.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::tensorflow {

/// Opens a saved_model.pb with the variables beside it.
[[nodiscard]] Checkpoint open_saved_model(const Input& input);

}  // namespace tensorctl::tensorflow
