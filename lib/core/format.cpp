// The one place where fmt's implementation is compiled.
#define FMT_HEADER_ONLY
// Nothing is formatted by locale, and linking the locales would add 300 KiB to a static app.
#define FMT_STATIC_THOUSANDS_SEPARATOR ','
#define FMT_USE_LOCALE 0
#include "core/format.h"

#include <fmt/format.h>

namespace tensorctl {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace tensorctl
