#pragma once

#include "formats/format.h"

namespace tensorctl::onnx {

extern const InputFormat input_format;

}  // namespace tensorctl::onnx
