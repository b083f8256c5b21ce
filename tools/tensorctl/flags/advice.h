// The library's messages name no flag. This adds the one that would get past an error.
#pragma once

#include "tensorctl/error.h"

namespace tensorctl::cli {

[[nodiscard]] Error with_advice(const Error& error);

}  // namespace tensorctl::cli
