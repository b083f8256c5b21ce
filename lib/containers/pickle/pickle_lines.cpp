// Parses the numbers and quoted strings of a text pickle.
#include "containers/pickle/pickle_lines.h"

#include "core/values/python_text.h"

namespace tensorctl::pickle {
namespace {

char take_character(std::string_view& rest) {
  const char first = rest.front();
  rest.remove_prefix(1);
  return first;
}

std::optional<std::uint32_t> take_hex(std::string_view& rest, std::size_t digits) {
  std::uint32_t number = 0;
  if (rest.size() < digits ||
      std::from_chars(rest.data(), rest.data() + digits, number, 16).ptr != rest.data() + digits)
    return std::nullopt;
  rest.remove_prefix(digits);
  return number;
}

/// What follows a backslash. Early versions of Python 2 wrote octal where later ones write hex.
std::optional<std::uint32_t> take_escaped_byte(std::string_view& rest) {
  constexpr std::string_view letters = "\\'\"abfnrtv";
  constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
  if (rest.empty()) return std::nullopt;
  std::uint32_t octal = 0;
  const std::string_view digits = rest.substr(0, 3);
  if (const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), octal, 8);
      error == std::errc()) {
    rest.remove_prefix(static_cast<std::size_t>(end - digits.data()));
    return octal;
  }
  const char letter = take_character(rest);
  if (letter == 'x') return take_hex(rest, 2);
  const std::size_t position = letters.find(letter);
  if (position == std::string_view::npos) return std::nullopt;
  return static_cast<unsigned char>(meanings[position]);
}

}  // namespace

bool is_decimal(std::string_view line) {
  if (line.starts_with('-')) line.remove_prefix(1);
  return !line.empty() && line.find_first_not_of("0123456789") == std::string_view::npos;
}

std::optional<std::string> find_quoted_bytes(std::string_view line) {
  if (line.size() < 2 || line.front() != line.back() || (line.front() != '\'' && line.front() != '"'))
    return std::nullopt;
  std::string bytes;
  for (std::string_view rest = line.substr(1, line.size() - 2); !rest.empty();) {
    const char next = take_character(rest);
    const std::optional<std::uint32_t> byte = next == '\\' ? take_escaped_byte(rest) : static_cast<unsigned char>(next);
    if (!byte) return std::nullopt;
    bytes += static_cast<char>(*byte);
  }
  return bytes;
}

std::optional<std::string> find_escaped_text(std::string_view line) {
  std::string utf8;
  while (!line.empty()) {
    std::optional<std::uint32_t> code_point = static_cast<unsigned char>(take_character(line));
    if (code_point == U'\\' && (line.starts_with('u') || line.starts_with('U'))) {
      const std::size_t digits = take_character(line) == 'u' ? 4 : 8;
      code_point = take_hex(line, digits);
    }
    if (!code_point || *code_point > last_code_point) return std::nullopt;
    append_python_character(utf8, *code_point);
  }
  return utf8;
}

}  // namespace tensorctl::pickle
