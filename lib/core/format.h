// Formatted text for messages.
#pragma once

#include <cassert>
#include <string>

// fmt's own assertion would need its compiled library, which is not linked.
#define FMT_ASSERT(condition, message) assert((condition) && (message))
#include <fmt/core.h>

namespace tensorctl {

[[nodiscard]] std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, with the header-only implementation compiled in one file instead of in every caller.
template <class... Arguments>
[[nodiscard]] std::string text(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

}  // namespace tensorctl
