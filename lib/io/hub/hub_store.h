// One commit of a repository on the Hugging Face hub.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "io/location.h"

namespace tensorctl::hub {

/// Asks nothing yet. Throws Error: invalid_argument, unsupported.
[[nodiscard]] Location locate_on_hub(std::string_view url);

[[nodiscard]] bool is_on_hub(const Location& place);

/// A file's SHA-256, or for a small one its git hash, in hexadecimal. Empty if the hub gives none. Throws Error: io.
[[nodiscard]] std::string find_digest(const Location& file);

/// Holds the whole file to its digest, and throws Error: corrupt, io. Empty for a file without one.
[[nodiscard]] std::function<void()> find_digest_check(const Location& file);

}  // namespace tensorctl::hub
