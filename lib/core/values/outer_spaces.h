// Takes the spaces off what a user has typed.
#pragma once

#include <algorithm>
#include <string_view>

namespace tensorctl {

[[nodiscard]] inline std::string_view without_outer_spaces(std::string_view written) {
  written.remove_prefix(std::min(written.find_first_not_of(" \t"), written.size()));
  return written.substr(0, written.find_last_not_of(" \t") + 1);
}

}  // namespace tensorctl
