// Text that is safe and short enough for a terminal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// Decodes the UTF-8 sequence that `text` starts with and removes it. For an invalid one, removes one byte and
/// returns nothing. `text` must not be empty.
[[nodiscard]] std::optional<char32_t> take_code_point(std::string_view& text);
[[nodiscard]] bool is_utf8(std::string_view text);
/// True for control characters, and for those that reorder or break lines.
[[nodiscard]] bool is_unsafe_to_print(char32_t code_point);

/// Text from a file, made safe for a terminal: unsafe characters and invalid bytes become escapes.
/// Past `max_characters` it is cut, and ends in "...".
[[nodiscard]] std::string printable(std::string_view text, std::size_t max_characters = std::string::npos);
/// A name for a message: printable, shortened, and in double quotes.
[[nodiscard]] std::string quote(std::string_view name);
/// The first few names, quoted, and how many more there are.
[[nodiscard]] std::string name_list(std::span<const std::string> names);

/// "[50257, 768]"
[[nodiscard]] std::string shape_text(std::span<const std::int64_t> shape);
/// "147.2 MiB"
[[nodiscard]] std::string size_text(std::uint64_t byte_size);
/// "1 tensor", "12 tensors"
[[nodiscard]] std::string count_text(std::uint64_t count, std::string_view noun);
/// The shortest digits that read back as the same number, with "nan", "inf" and "-inf".
[[nodiscard]] std::string float_text(double number);

}  // namespace tensorctl
