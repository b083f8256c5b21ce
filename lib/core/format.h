// Formatted text for messages.
#pragma once

#include <cassert>
#include <string>

// fmt's own assertion would need its compiled library, which is not linked.
#define FMT_ASSERT(condition, message) assert((condition) && (message))
#include <fmt/core.h>

namespace tensorctl {

[[nodiscard]] std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// The text of an fmt::format_string, which fmt 12 no longer wants converted.
template <class Pattern>
[[nodiscard]] fmt::string_view pattern_text(const Pattern& pattern) {
#if FMT_VERSION >= 100000
  return pattern.get();
#else
  return pattern;
#endif
}

/// fmt::format, with the header-only implementation compiled in one file instead of in every caller.
template <class... Arguments>
[[nodiscard]] std::string text(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return format_arguments(pattern_text(pattern), fmt::make_format_args(arguments...));
}

}  // namespace tensorctl
