#include "render/json_writer.h"

#include <array>
#include <cmath>
#include <cstdio>
#include <unordered_map>
#include <utility>

#include "tensorctl/text.h"

namespace tensorctl::cli {
namespace {

constexpr int schema = 1;
constexpr std::size_t flush_bytes = 1 << 20;

std::string escape(const char* pattern, unsigned number) {
  std::array<char, 8> buffer{};
  std::snprintf(buffer.data(), buffer.size(), pattern, number);
  return buffer.data();
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const std::string_view before = text;
    const std::optional<char32_t> character = take_code_point(text);
    if (!character) {
      json += escape("\\\\x%02x", static_cast<unsigned char>(before.front()));
    } else if (is_unsafe_to_print(*character)) {
      json += *character == U'\n' ? "\\n" : escape("\\u%04x", *character);
    } else {
      if (*character == U'"' || *character == U'\\') json += '\\';
      json += before.substr(0, before.size() - text.size());
    }
  }
  return json + '"';
}

}  // namespace

JsonWriter::JsonWriter(Output output) : output_(std::move(output)) {
  open('{');
  member("schema", schema);
}

JsonWriter& JsonWriter::key(std::string_view name) {
  starts_line_ = depth_ == 1 && needs_comma_;
  token(json_string(name) + ": ");
  needs_comma_ = false;
  return *this;
}

void JsonWriter::value(std::string_view text) { token(json_string(text)); }

void JsonWriter::value(double number) {
  token(std::isfinite(number) ? float_text(number) : json_string(float_text(number)));
}

void JsonWriter::value(const Value& tree) {
  std::visit(
      [&]<class T>(const T& content) {
        if constexpr (std::same_as<T, std::monostate>) {
          null();
        } else if constexpr (std::same_as<T, BigInteger>) {
          token(content.decimal);
        } else if constexpr (std::same_as<T, Blob>) {
          value(content.bytes);
        } else if constexpr (std::same_as<T, List> || std::same_as<T, Tuple>) {
          value(content.items);
        } else if constexpr (std::same_as<T, Map>) {
          write_map(content);
        } else if constexpr (std::same_as<T, TensorRef>) {
          object([&] { member("tensor", content.name); });
        } else if constexpr (std::same_as<T, Object>) {
          write_object(content);
        } else {
          value(content);
        }
      },
      tree.data);
}

void JsonWriter::finish() {
  close('}');
  output_(json_ + "\n");
}

void JsonWriter::token(std::string_view text) {
  if (json_.size() > flush_bytes) output_(std::exchange(json_, {}));
  if (needs_comma_) json_ += starts_line_ ? "," : ", ";
  if (std::exchange(starts_line_, false)) json_.append("\n").append(depth_, ' ');
  json_ += text;
  needs_comma_ = true;
}

void JsonWriter::open(char bracket) {
  token({&bracket, 1});
  needs_comma_ = false;
  ++depth_;
}

void JsonWriter::close(char bracket) {
  json_ += bracket;
  needs_comma_ = true;
  --depth_;
}

void JsonWriter::write_map(const Map& map) {
  // The keys 1 and "1" are distinct in the tree, and must stay so in JSON.
  std::unordered_map<std::string, std::size_t> uses;
  object([&] {
    for (const MapEntry& entry : map.entries) {
      const std::string name = key_text(entry.key);
      const std::size_t use = ++uses[name];
      member(use == 1 ? name : name + "#" + std::to_string(use), entry.value);
    }
  });
}

void JsonWriter::write_object(const Object& instance) {
  if (instance.state) return value(*instance.state);
  instance.arguments.empty() ? value(instance.class_name) : value(instance.arguments);
}

}  // namespace tensorctl::cli
