#pragma once

#include "formats/output_format.h"

namespace tensorctl::pytorch {

extern const OutputFormat output_format;

}  // namespace tensorctl::pytorch
