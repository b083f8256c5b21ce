// Our own format as one of the catalog's: single files, and sets with a file from each rank.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::tckpt {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::tckpt
