// The arguments of protocol 0, each of which is a line of text. Nothing comes back for one that is malformed.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl::pickle {

template <class Number>
[[nodiscard]] std::optional<Number> find_number(std::string_view line) {
  Number number{};
  const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), number);
  return error == std::errc() && end == line.data() + line.size() ? std::optional(number) : std::nullopt;
}

/// True for digits after an optional minus.
[[nodiscard]] bool is_decimal(std::string_view line);
/// The bytes of a Python 2 string, from its repr().
[[nodiscard]] std::optional<std::string> find_quoted_bytes(std::string_view line);
/// UTF-8, from Python's raw-unicode-escape: Latin-1, with \uXXXX and \UXXXXXXXX for the rest.
[[nodiscard]] std::optional<std::string> find_escaped_text(std::string_view line);

}  // namespace tensorctl::pickle
