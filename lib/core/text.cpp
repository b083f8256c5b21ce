// Makes names, sizes and numbers fit for a message.
#include "tensorctl/text.h"

#include <utf8/unchecked.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/format.h"

namespace tensorctl {

std::optional<char32_t> take_code_point(std::string_view& text) {
  constexpr std::size_t longest_sequence = 4;
  const char* next = text.data();
  const bool is_ascii = static_cast<unsigned char>(*next) < 0x80;
  if (!is_ascii && utf8::find_invalid(next, next + std::min(text.size(), longest_sequence)) == next) {
    text.remove_prefix(1);
    return std::nullopt;
  }
  const char32_t code_point = utf8::unchecked::next(next);
  text.remove_prefix(static_cast<std::size_t>(next - text.data()));
  return code_point;
}

bool is_utf8(std::string_view text) { return utf8::is_valid(text.begin(), text.end()); }

bool is_unsafe_to_print(char32_t code_point) {
  const auto within = [&](char32_t first, char32_t last) { return code_point >= first && code_point <= last; };
  return code_point < 0x20 || within(0x7F, 0x9F) || code_point == 0x061C || within(0x200E, 0x200F) ||
         within(0x2028, 0x202E) || within(0x2066, 0x2069);
}

std::string printable(std::string_view text, std::size_t max_characters) {
  std::string result;
  for (std::size_t count = 0; !text.empty(); ++count) {
    if (count == max_characters) return result + "...";
    const std::string_view before = text;
    const std::optional<char32_t> code_point = take_code_point(text);
    if (code_point && !is_unsafe_to_print(*code_point)) {
      result += before.substr(0, before.size() - text.size());
    } else if (code_point == U'\n') {
      result += "\\n";
    } else if (code_point == U'\t') {
      result += "\\t";
    } else if (code_point >= U'\x80') {
      result += tensorctl::text("\\u{:04x}", static_cast<unsigned>(*code_point));
    } else {
      result += tensorctl::text("\\x{:02x}", static_cast<unsigned char>(before.front()));
    }
  }
  return result;
}

std::string quote(std::string_view name) { return '"' + printable(name, 160) + '"'; }

std::string name_list(std::span<const std::string> names) {
  constexpr std::size_t most_shown = 3;
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), most_shown)))
    list += (list.empty() ? "" : ", ") + quote(name);
  return names.size() > most_shown ? text("{} and {} more", list, names.size() - most_shown) : list;
}

std::string shape_text(std::span<const std::int64_t> shape) {
  std::string result = "[";
  for (const std::int64_t dimension : shape) {
    if (result.size() > 1) result += ", ";
    result += std::to_string(dimension);
  }
  return result + "]";
}

std::string size_text(std::uint64_t byte_size) {
  if (byte_size < 1024) return text("{} B", byte_size);
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double size = static_cast<double>(byte_size) / 1024;
  std::size_t unit = 0;
  for (; size >= 1023.95; size /= 1024) ++unit;
  return text("{:.1f} {}", size, units[unit]);
}

std::string count_text(std::uint64_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string float_text(double number) {
  if (std::isnan(number)) return "nan";
  std::string digits = text("{}", number);
  if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
  return digits;
}

}  // namespace tensorctl
