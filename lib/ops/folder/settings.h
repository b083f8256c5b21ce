// Typed questions to a JSON object of settings, such as a quantization_config or an adapter's config.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "tensorctl/value.h"

namespace tensorctl {

/// A null counts as absent. A value of another type throws Error (corrupt), which names its key.
class SettingsView {
 public:
  explicit SettingsView(const Value* map) : map_(map) {}

  [[nodiscard]] const Value* find(std::string_view key) const;
  /// Without any keys where it is absent.
  [[nodiscard]] SettingsView under(std::string_view key) const;
  [[nodiscard]] std::span<const MapEntry> entries() const;
  /// False for absent, false, and an empty text, list or object.
  [[nodiscard]] bool is_set(std::string_view key) const;

  /// That of the first key that is there, in lower case.
  [[nodiscard]] std::string word(std::initializer_list<std::string_view> keys, std::string_view otherwise = {}) const;
  [[nodiscard]] bool flag(std::string_view key, bool otherwise) const;
  [[nodiscard]] std::optional<std::int64_t> find_integer(std::string_view key) const;
  [[nodiscard]] std::optional<double> find_number(std::string_view key) const;
  /// It must be there, and lie between 1 and 2^32.
  [[nodiscard]] std::uint64_t count(std::string_view key) const;
  /// Empty where it is absent.
  [[nodiscard]] std::vector<std::uint64_t> whole_numbers(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;

 private:
  const Value* map_;
};

}  // namespace tensorctl
