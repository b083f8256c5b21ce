// ONNX models, with their graphs and external data.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::onnx {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::onnx
