// Files on any web server.
#pragma once

#include <string_view>

#include "io/location.h"

namespace tensorctl::remote {

/// The store is the URL's origin. Throws Error: invalid_argument.
[[nodiscard]] Location locate_on_web(std::string_view url);

}  // namespace tensorctl::remote
