// Parses text as a value of a named type.
#include "core/values/typed_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/ascii.h"
#include "core/values/outer_spaces.h"
#include "core/values/typed_values.h"

namespace tensorctl {
namespace {

constexpr std::string_view list_mark = "[]";

template <class Number>
std::optional<Value> parse_number_text(std::string_view digits) {
  Number number{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return Value(number);
}

std::optional<Value> parse_bool_text(std::string_view word) {
  const std::string lower = lower_case(word);
  if (lower != "true" && lower != "false") return std::nullopt;
  return Value(lower == "true");
}

std::optional<Value> parse_string_item(std::string_view item) {
  const bool is_quoted =
      item.size() >= 2 && item.front() == item.back() && (item.front() == '"' || item.front() == '\'');
  return Value(std::string(is_quoted ? item.substr(1, item.size() - 2) : item));
}

struct TextType {
  std::string_view name;
  std::optional<Value> (*parse)(std::string_view written);
};

constexpr auto text_types = std::to_array<TextType>({
    {"u8", parse_number_text<std::uint8_t>},
    {"u16", parse_number_text<std::uint16_t>},
    {"u32", parse_number_text<std::uint32_t>},
    {"u64", parse_number_text<std::uint64_t>},
    {"i8", parse_number_text<std::int8_t>},
    {"i16", parse_number_text<std::int16_t>},
    {"i32", parse_number_text<std::int32_t>},
    {"i64", parse_number_text<std::int64_t>},
    {"f32", parse_number_text<float>},
    {"f64", parse_number_text<double>},
    {"bool", parse_bool_text},
    {"string", parse_string_item},
});

const TextType* find_text_type(std::string_view type) {
  if (type.ends_with(list_mark)) type.remove_suffix(list_mark.size());
  const auto* found =
      std::find_if(text_types.begin(), text_types.end(), [&](const TextType& each) { return each.name == type; });
  return found == text_types.end() ? nullptr : found;
}

}  // namespace

bool is_value_type_name(std::string_view type) { return find_text_type(type) != nullptr; }

std::optional<Value> parse_typed_text(std::string_view written, std::string_view type) {
  const TextType* element = find_text_type(type);
  if (element == nullptr) return std::nullopt;
  if (type == "string") return typed(std::string(written), type);
  written = without_outer_spaces(written);
  if (!type.ends_with(list_mark)) {
    std::optional<Value> value = element->parse(written);
    if (value && type != "bool") value->exact_type = type;
    return value;
  }
  if (written.starts_with('[') && written.ends_with(']'))
    written = without_outer_spaces(written.substr(1, written.size() - 2));
  List list;
  while (!written.empty()) {
    const std::size_t comma = std::min(written.find(','), written.size());
    std::optional<Value> item = element->parse(without_outer_spaces(written.substr(0, comma)));
    if (!item) return std::nullopt;
    list.items.push_back(std::move(*item));
    written.remove_prefix(std::min(comma + 1, written.size()));
  }
  return typed(std::move(list), type);
}

}  // namespace tensorctl
