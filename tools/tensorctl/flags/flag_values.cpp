// Parses sizes, dtypes, limits and pairs.
#include "flags/flag_values.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "tensorctl/error.h"
#include "tensorctl/text.h"

namespace tensorctl::cli {
namespace {

[[noreturn]] void reject(std::string_view flag, const std::string& word, std::string_view expected) {
  throw Error(ErrorCode::invalid_argument,
              std::string(flag).append(" takes ").append(expected).append(", not " + quote(word)));
}

std::string lower_case(std::string word) {
  for (char& character : word) character = static_cast<char>(std::tolower(static_cast<unsigned char>(character)));
  return word;
}

/// "a = b" is typed for "a=b". A space on one side alone may be meant, as in the rename " =_".
std::pair<std::string, std::string> split_at_equals(const std::string& word, std::size_t equals) {
  std::pair sides(word.substr(0, equals), word.substr(equals + 1));
  const bool is_spaced = sides.first.ends_with(' ') && !trimmed(sides.first).empty() &&
                         (sides.second.empty() || sides.second.starts_with(' '));
  return is_spaced ? std::pair(trimmed(sides.first), trimmed(sides.second)) : sides;
}

template <class Number>
Number parse_digits(std::string_view flag, const std::string& word, std::string_view expected) {
  Number number{};
  const char* begin = word.data() + std::min(word.find_first_not_of(" +"), word.size());
  const auto [end, error] = std::from_chars(begin, word.data() + word.size(), number);
  if (error != std::errc() || end != word.data() + word.size()) reject(flag, word, expected);
  return number;
}

}  // namespace

std::string trimmed(const std::string& word) {
  const std::size_t first = word.find_first_not_of(" \t");
  return first == std::string::npos ? "" : word.substr(first, word.find_last_not_of(" \t") + 1 - first);
}

std::vector<std::string> split_list(const std::string& list, char separator) {
  std::vector<std::string> words(1);
  for (const char character : list) {
    if (character == separator) {
      words.emplace_back();
    } else {
      words.back() += character;
    }
  }
  for (std::string& word : words) word = trimmed(word);
  return words;
}

void require_choice(std::string_view flag, const std::string& word, const std::vector<std::string>& choices) {
  if (choices.empty() || std::find(choices.begin(), choices.end(), word) != choices.end()) return;
  std::string expected;
  for (const std::string& choice : choices)
    expected += (expected.empty() ? "" : &choice == &choices.back() ? " or " : ", ") + choice;
  reject(flag, word, expected);
}

double parse_number(std::string_view flag, const std::string& word) {
  return parse_digits<double>(flag, word, "a number");
}

unsigned parse_count(std::string_view flag, const std::string& word) {
  return parse_digits<unsigned>(flag, word, "a whole number");
}

Rename parse_rename(const std::string& word) {
  for (std::size_t index = 0; index < word.size(); index += word[index] == '\\' ? 2U : 1U) {
    if (word[index] != '=' || index == 0) continue;
    auto [pattern, text] = split_at_equals(word, index);
    return {std::move(pattern), std::move(text)};
  }
  reject("--rename", word, "REGEX=TEXT");
}

Setting parse_setting(std::string_view flag, const std::string& word) {
  const std::size_t equals = word.find('=');
  if (equals == 0 || equals == std::string::npos) reject(flag, word, "KEY=VALUE");
  auto [key, text] = split_at_equals(word, equals);
  return {std::move(key), std::move(text)};
}

DType parse_dtype(std::string_view flag, const std::string& word) {
  if (const std::optional<DType> dtype = find_dtype_as_spelled(word)) return *dtype;
  reject(flag, word, "a dtype such as f16 or bf16");
}

std::uint64_t parse_size(std::string_view flag, const std::string& word) {
  std::string compact = lower_case(word);
  const std::size_t unit_start = std::min(compact.find_first_of("kmgtb"), compact.size());
  compact = trimmed(compact.substr(0, unit_start)) + trimmed(compact.substr(unit_start));
  const char* end = compact.data() + compact.size();
  double number = 0;
  const char* digits_end = std::from_chars(compact.data(), end, number, std::chars_format::fixed).ptr;
  std::string_view unit(digits_end, static_cast<std::size_t>(end - digits_end));
  if (unit.ends_with('b')) unit.remove_suffix(1);
  const double base = unit.size() == 2 && unit.back() == 'i' ? 1024 : 1000;
  const std::size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit.front());
  const double bytes = std::round(number * std::pow(base, static_cast<double>(power)));
  if (power == std::string_view::npos || unit.size() > (base == 1024 ? 2 : 1) || !(bytes >= 1 && bytes < 0x1p62)) {
    reject(flag, word, "a size such as 2GB, 2GiB or 500m");
  }
  return static_cast<std::uint64_t>(bytes);
}

void parse_limit(const std::string& word, Limits& limits) {
  std::string names;
  for (const auto& [name, member] : named_limits) {
    names.append(names.empty() ? "" : ", ").append(name);
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos || trimmed(word.substr(0, equals)) != name) continue;
    const std::string value = trimmed(word.substr(equals + 1));
    const std::uint64_t number = value == "none" ? UINT64_MAX : value == "0" ? 0 : parse_size("--limit", value);
    limits.*member = std::min(number, no_limits.*member);
    return;
  }
  reject("--limit", word, "NAME=N, with one of " + names);
}

Compression parse_compression(const std::string& word) {
  if (word == "none") return Compression::none;
  if (word == "fast") return Compression::fast;
  if (word == "max") return Compression::max;
  reject("--compress", word, "none, fast or max");
}

LossKind parse_loss_kind(const std::string& word) {
  if (const std::optional<LossKind> kind = find_loss_kind(word)) return *kind;
  reject("--allow", word, "graph, sharing, metadata, unread or files");
}

DiffStatus parse_diff_status(const std::string& word) {
  if (const std::optional<DiffStatus> status = find_diff_status(word)) return *status;
  reject("--allow", word, "changed, added, removed, renamed, transposed, dtype, shape or unread");
}

}  // namespace tensorctl::cli
