// Small helpers for names and headers that are ASCII.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace tensorctl {

[[nodiscard]] inline std::string lower_case(std::string_view ascii) {
  std::string lower(ascii);
  for (char& character : lower) {
    if (character >= 'A' && character <= 'Z') character = static_cast<char>(character - 'A' + 'a');
  }
  return lower;
}

/// Also without a UTF-8 byte order mark.
[[nodiscard]] inline std::string_view without_leading_space(std::string_view content) {
  if (content.starts_with("\xEF\xBB\xBF")) content.remove_prefix(3);
  return content.substr(std::min(content.size(), content.find_first_not_of(" \t\r\n")));
}

}  // namespace tensorctl
