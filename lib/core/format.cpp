#define FMT_HEADER_ONLY
#include "core/format.h"

namespace tensorctl {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

}  // namespace tensorctl
