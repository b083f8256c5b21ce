// Codes characters as UTF-8, lone surrogates included.
#include "core/values/python_text.h"

#include <utf8/unchecked.h>

#include <array>
#include <iterator>

#include "core/fail.h"

namespace tensorctl {

void append_python_character(std::string& to, std::uint32_t code_point) {
  if (code_point > last_code_point) fail(ErrorCode::corrupt, "its text holds {:#x}, which is no character", code_point);
  // Unlike the checked form, this takes a lone surrogate, as Python does.
  utf8::unchecked::append(code_point, std::back_inserter(to));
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
