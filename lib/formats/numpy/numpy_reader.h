// Reading .npy and .npz files.
#pragma once

#include "formats/kit/input_format.h"

namespace tensorctl::numpy {

extern const InputFormat npy_input;
extern const InputFormat npz_input;

}  // namespace tensorctl::numpy
