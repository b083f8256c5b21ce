// The library's messages name no flag. This adds the one that would get past an error.
#pragma once

#include "tensorctl/error.h"

namespace tensorctl::cli {

/// In single quotes, so that it can be pasted into a shell.
[[nodiscard]] std::string shell_word(std::string_view text);

[[nodiscard]] Error with_advice(const Error& error);

}  // namespace tensorctl::cli
