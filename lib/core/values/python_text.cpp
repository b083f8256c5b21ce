#include "core/values/python_text.h"

#include <array>

#include "core/fail.h"

namespace tensorctl {

void append_python_character(std::string& to, std::uint32_t code_point) {
  if (code_point > last_code_point) fail(ErrorCode::corrupt, "its text holds {:#x}, which is no character", code_point);
  const unsigned following = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  constexpr std::array<std::uint32_t, 4> lead_bits = {0, 0xC0, 0xE0, 0xF0};
  to += static_cast<char>(lead_bits.at(following) | code_point >> (6 * following));
  for (unsigned left = following; left-- > 0;) to += static_cast<char>(0x80U | (code_point >> (6 * left) & 0x3FU));
}

std::optional<char32_t> take_python_character(std::string_view& text) {
  // U+D800 to U+DFFF are ED A0 80 to ED BF BF.
  const bool is_surrogate =
      text.size() >= 3 && text[0] == '\xED' && (text[1] & 0xE0) == 0xA0 && (text[2] & 0xC0) == 0x80;
  if (!is_surrogate) return take_code_point(text);
  const auto code_point = static_cast<char32_t>(0xD000 | (text[1] & 0x3F) << 6 | (text[2] & 0x3F));
  text.remove_prefix(3);
  return code_point;
}

bool is_python_text(std::string_view text) {
  while (!text.empty()) {
    if (!take_python_character(text)) return false;
  }
  return true;
}

}  // namespace tensorctl
