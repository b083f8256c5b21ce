// The environment, and the settings that all remote stores take from it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl::http {

/// A copy, so that threads can look at it while the program changes its own.
struct Environment {
  [[nodiscard]] static Environment of_process();

  /// The value of the first that is set and not empty.
  [[nodiscard]] std::string first_of(std::initializer_list<std::string_view> names) const;
  [[nodiscard]] std::string operator[](std::string_view name) const { return first_of({name}); }
  /// 1, on, yes or true.
  [[nodiscard]] bool is_on(std::string_view name) const;
  /// With the home folder in place of a leading "~".
  [[nodiscard]] std::string path(std::string_view name, std::string otherwise) const;

  std::map<std::string, std::string, std::less<>> values;
};

struct Settings {
  /// Throws Error: invalid_argument.
  explicit Settings(const Environment& environment);

  unsigned connections;
  /// How long a request is tried again while it gets nowhere.
  std::chrono::milliseconds patience;
  /// The most that the process keeps in temporary files to spare a second download.
  std::uint64_t spool_bytes;
  std::string temporary_folder;
  /// Empty for libcurl's own.
  std::string certificates_file;
  std::string certificates_folder;
};

/// Nothing for a file that is missing, unreadable, or too large to be one of settings.
[[nodiscard]] std::optional<std::string> read_settings_file(const std::string& path);

[[nodiscard]] std::string_view trimmed(std::string_view line);
/// Nothing unless all of it is digits.
[[nodiscard]] std::optional<std::uint64_t> parse_count(std::string_view digits);
/// Seconds since 1970 for "2026-01-31T12:00:00Z" or "Sat, 31 Jan 2026 12:00:00 GMT". 0 for anything else.
[[nodiscard]] std::int64_t parse_time(const std::string& spelled);

}  // namespace tensorctl::http
