// Between paths and text. Our text is UTF-8, which a path on Windows does not assume.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tensorctl::os {

/// On Windows, both put U+FFFD for what is not valid. Elsewhere a path is any bytes, and they stay as they are.
[[nodiscard]] std::filesystem::path path_from_utf8(std::string_view text);
[[nodiscard]] std::string utf8_of(const std::filesystem::path& path);

}  // namespace tensorctl::os
