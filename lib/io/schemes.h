// Which store a URL means.
#pragma once

#include <optional>
#include <string_view>

#include "io/location.h"

namespace tensorctl {

/// Nothing for a local path. No request is made yet. Throws Error: invalid_argument, unsupported.
[[nodiscard]] std::optional<Location> locate_url(std::string_view given);

}  // namespace tensorctl
