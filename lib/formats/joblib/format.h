// The files of joblib, in which scikit-learn's models are kept.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::joblib {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::joblib
