// Checks the type of each setting as it is asked for.
#include "ops/folder/settings.h"

#include <cmath>

#include "core/fail.h"

namespace tensorctl {
namespace {

[[noreturn]] void fail_setting(std::string_view key, const Value* value, std::string_view needed) {
  fail(ErrorCode::corrupt, "the setting {} is {}, but must be {}", quote(key),
       value != nullptr ? printable(to_string(*value), 60) : "missing", needed);
}

template <class T>
const T* find_as(const SettingsView& settings, std::string_view key, std::string_view needed) {
  const Value* value = settings.find(key);
  if (value == nullptr) return nullptr;
  if (value->get_if<T>() == nullptr) fail_setting(key, value, needed);
  return value->get_if<T>();
}

}  // namespace

const Value* SettingsView::find(std::string_view key) const {
  const Value* value = map_ != nullptr ? map_->find(key) : nullptr;
  return value != nullptr && !value->is_null() ? value : nullptr;
}

SettingsView SettingsView::under(std::string_view key) const {
  return SettingsView(find_as<Map>(*this, key, "an object") != nullptr ? find(key) : nullptr);
}

std::span<const MapEntry> SettingsView::entries() const {
  const Map* map = map_ != nullptr ? map_->get_if<Map>() : nullptr;
  return map != nullptr ? std::span(map->entries) : std::span<const MapEntry>();
}

bool SettingsView::is_set(std::string_view key) const {
  const Value* value = find(key);
  return value != nullptr && *value != Value(false) && *value != Value("") && *value != Value(List{}) &&
         *value != Value(Map{});
}

std::string SettingsView::word(std::initializer_list<std::string_view> keys, std::string_view otherwise) const {
  for (const std::string_view key : keys) {
    const auto* found = find_as<std::string>(*this, key, "text");
    if (found == nullptr) continue;
    std::string lower = *found;
    for (char& letter : lower) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    return lower;
  }
  return std::string(otherwise);
}

bool SettingsView::flag(std::string_view key, bool otherwise) const {
  const bool* found = find_as<bool>(*this, key, "true or false");
  return found != nullptr ? *found : otherwise;
}

std::optional<std::int64_t> SettingsView::find_integer(std::string_view key) const {
  const auto* found = find_as<std::int64_t>(*this, key, "a whole number");
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

std::optional<double> SettingsView::find_number(std::string_view key) const {
  const Value* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (const auto* whole = value->get_if<std::int64_t>()) return static_cast<double>(*whole);
  const auto* real = value->get_if<double>();
  if (real == nullptr || !std::isfinite(*real)) fail_setting(key, value, "a finite number");
  return *real;
}

std::uint64_t SettingsView::count(std::string_view key) const {
  const std::int64_t found = find_integer(key).value_or(0);
  if (found < 1 || found > std::int64_t{1} << 32) fail_setting(key, find(key), "a whole number from 1 to 2^32");
  return static_cast<std::uint64_t>(found);
}

std::vector<std::uint64_t> SettingsView::whole_numbers(std::string_view key) const {
  constexpr std::string_view needed = "a list of whole numbers, none of them negative";
  std::vector<std::uint64_t> numbers;
  if (const auto* list = find_as<List>(*this, key, needed)) {
    for (const Value& item : list->items) {
      const auto* number = item.get_if<std::int64_t>();
      if (number == nullptr || *number < 0) fail_setting(key, find(key), needed);
      numbers.push_back(static_cast<std::uint64_t>(*number));
    }
  }
  return numbers;
}

std::vector<std::string> SettingsView::texts(std::string_view key) const {
  constexpr std::string_view needed = "a list of texts";
  std::vector<std::string> found;
  if (const auto* list = find_as<List>(*this, key, needed)) {
    for (const Value& item : list->items) {
      if (item.get_if<std::string>() == nullptr) fail_setting(key, find(key), needed);
      found.push_back(*item.get_if<std::string>());
    }
  }
  return found;
}

}  // namespace tensorctl
