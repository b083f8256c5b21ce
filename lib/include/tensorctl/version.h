// Which release this is.
#pragma once

#include <string_view>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// The version of the library, such as "0.1.0".
[[nodiscard]] std::string_view version();

}  // namespace tensorctl
