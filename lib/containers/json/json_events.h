// JSON as a stream of events, so that duplicate keys are seen and a large header needs no tree.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorctl {

struct JsonEvent {
  enum class Kind : std::uint8_t { object, array, end, string, natural_number, null, other };

  Kind kind = Kind::other;
  /// The number of objects and arrays around this value. An `end` has the depth of what it closes.
  std::size_t depth = 0;
  /// The key of this value, where it is a member of an object.
  std::string_view key{};
  std::string_view string{};
  std::uint64_t number = 0;
  /// The value of a number that was written with a fraction or an exponent.
  std::optional<double> real{};
};

class JsonHandler {
 public:
  JsonHandler() = default;
  JsonHandler(const JsonHandler&) = delete;
  JsonHandler& operator=(const JsonHandler&) = delete;
  virtual ~JsonHandler() = default;

  /// The views in the event are valid during the call.
  virtual void handle(const JsonEvent& event) = 0;
};

/// Throws Error (corrupt), naming `what`, and whatever the handler throws.
void parse_json(std::string_view json, std::string_view what, JsonHandler& handler);

/// With a zero of the same length for each bare NaN and Infinity, which Python's json writes and JSON lacks.
[[nodiscard]] std::string without_python_constants(std::string json);

/// The content of a text file without its byte order mark, and in UTF-8 where that mark says UTF-16.
[[nodiscard]] std::string text_file_as_utf8(std::string content);

/// A JSON string, with its quotes. `utf8` must be valid.
[[nodiscard]] std::string json_string(std::string_view utf8);

}  // namespace tensorctl
