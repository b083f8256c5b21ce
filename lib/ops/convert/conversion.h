// convert(), for an output that is already located.
#pragma once

#include "io/location.h"
#include "tensorctl/convert.h"

namespace tensorctl {

ConvertReport convert(Checkpoint checkpoint, const Location& output, const ConvertOptions& options = {});

}  // namespace tensorctl
