// Reading ONNX models and lone tensors.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::onnx {

extern const InputFormat input_format;

}  // namespace tensorctl::onnx
