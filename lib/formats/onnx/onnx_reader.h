#pragma once

#include "formats/kit/format.h"

namespace tensorctl::onnx {

extern const InputFormat input_format;

}  // namespace tensorctl::onnx
