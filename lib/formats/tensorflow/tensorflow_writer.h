// Writing checkpoint bundles.
#pragma once

#include "formats/kit/output_format.h"

namespace tensorctl::tensorflow {

extern const OutputFormat output_format;

}  // namespace tensorctl::tensorflow
