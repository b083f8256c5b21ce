// Writing torch.save archives.
#pragma once

#include "formats/kit/output_format.h"

namespace tensorctl::pytorch {

extern const OutputFormat output_format;

}  // namespace tensorctl::pytorch
