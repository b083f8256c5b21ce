// TFLite (LiteRT) models.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::tflite {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::tflite
