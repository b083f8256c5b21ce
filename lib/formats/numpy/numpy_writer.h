// Writing .npy and .npz files.
#pragma once

#include "formats/kit/output_format.h"

namespace tensorctl::numpy {

extern const OutputFormat npy_output;
extern const OutputFormat npz_output;

}  // namespace tensorctl::numpy
