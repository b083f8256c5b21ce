#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/value.h"
#include "terminal/terminal.h"

namespace tensorctl::cli {

/// Writes a report as it goes, since a tree of a million tensors would be large, and JSON libraries have no integers
/// beyond 64 bits. The result is always valid: NaN and the infinities are strings, and so are bytes that are not UTF-8.
class JsonWriter {
 public:
  using Output = std::function<void(std::string_view)>;

  /// Opens the report's object and writes its schema number. The text goes to `output` in parts.
  explicit JsonWriter(Output output = print);

  /// Writes an object whose members `write_members` adds.
  template <class WriteMembers>
  void object(const WriteMembers& write_members) {
    open('{');
    write_members();
    close('}');
  }

  template <class WriteItems>
  void list(const WriteItems& write_items) {
    open('[');
    write_items();
    close(']');
  }

  JsonWriter& key(std::string_view name);

  template <class T>
  void member(std::string_view name, const T& content) {
    key(name).value(content);
  }

  /// A member that is a list of objects, one to a line.
  template <class Items, class WriteMembers>
  void objects(std::string_view name, const Items& items, const WriteMembers& write_members) {
    key(name).open('[');
    for (const auto& item : items) {
      starts_line_ = true;
      object([&] { write_members(item); });
    }
    close(']');
  }

  void null() { token("null"); }
  void value(std::string_view text);
  void value(const std::string& text) { value(std::string_view(text)); }
  void value(double number);
  void value(const Value& tree);

  template <std::integral Integer>
  void value(Integer number) {
    if constexpr (std::same_as<Integer, bool>) {
      token(number ? "true" : "false");
    } else {
      token(std::to_string(number));
    }
  }

  template <class T>
  void value(const std::optional<T>& maybe) {
    maybe ? value(*maybe) : null();
  }

  template <class T>
  void value(const std::vector<T>& items) {
    open('[');
    for (const T& item : items) value(item);
    close(']');
  }

  /// Closes the report and puts out the rest of it.
  void finish();

 private:
  void token(std::string_view text);
  void open(char bracket);
  void close(char bracket);
  void write_map(const Map& map);
  void write_object(const Object& instance);

  Output output_;
  std::string json_;
  std::size_t depth_ = 0;
  bool needs_comma_ = false;
  bool starts_line_ = false;
};

}  // namespace tensorctl::cli
