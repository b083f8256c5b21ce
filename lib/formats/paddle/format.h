// What paddle.save writes.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::paddle {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::paddle
