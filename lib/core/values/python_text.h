// Python's text may hold lone surrogates. We keep it as pickles do: in UTF-8, with three bytes for each of those too.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl {

inline constexpr std::uint32_t last_code_point = 0x10FFFF;

/// Throws Error (corrupt) beyond last_code_point.
void append_python_character(std::string& to, std::uint32_t code_point);
/// As take_code_point(), but a surrogate is valid.
[[nodiscard]] std::optional<char32_t> take_python_character(std::string_view& text);
[[nodiscard]] bool is_python_text(std::string_view text);

}  // namespace tensorctl
