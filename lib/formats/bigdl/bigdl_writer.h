#pragma once

#include "formats/output_format.h"

namespace tensorctl::bigdl {

extern const OutputFormat output_format;

}  // namespace tensorctl::bigdl
