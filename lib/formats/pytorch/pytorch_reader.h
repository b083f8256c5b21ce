#pragma once

#include "formats/kit/format.h"

namespace tensorctl::pytorch {

/// It takes every zip archive and every pickle, so other formats that are zips come before it in the table.
extern const InputFormat input_format;

}  // namespace tensorctl::pytorch
