#pragma once

#include "formats/output_format.h"

namespace tensorctl::tensorflow {

extern const OutputFormat output_format;

}  // namespace tensorctl::tensorflow
