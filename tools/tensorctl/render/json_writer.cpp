// Escapes text, and lays a report out with a record to a line.
#include "render/json_writer.h"

#include <algorithm>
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

bool has_keys(FieldSink::Group group) { return group == FieldSink::Group::record || group == FieldSink::Group::table; }

std::string escape(const char* pattern, unsigned number) {
  std::array<char, 8> buffer{};
  std::snprintf(buffer.data(), buffer.size(), pattern, number);
  return buffer.data();
}

std::string json_string(std::string_view text) {
  const auto is_plain = [](char character) {
    return character >= ' ' && character <= '~' && character != '"' && character != '\\';
  };
  const auto plain_bytes =
      static_cast<std::size_t>(std::find_if_not(text.begin(), text.end(), is_plain) - text.begin());
  std::string json = "\"";
  json += text.substr(0, plain_bytes);
  text.remove_prefix(plain_bytes);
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
  open(Group::record, {});
  field("schema", schema);
}

void JsonWriter::key(std::string_view name) {
  starts_line_ = open_groups_.size() == 1 && needs_comma_;
  token(json_string(name) + ": ");
  needs_comma_ = false;
}

void JsonWriter::text(std::string_view value) { token(json_string(value)); }

void JsonWriter::real(double value) {
  token(std::isfinite(value) ? float_text(value) : json_string(float_text(value)));
}

void JsonWriter::tree(const Value& root) {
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
          group(Group::table, {}, [&] { field("tensor", content.name); });
        } else if constexpr (std::same_as<T, Object>) {
          write_object(content);
        } else {
          value(content);
        }
      },
      root.data);
}

void JsonWriter::finish() {
  close(Group::record);
  output_(json_ + "\n");
}

void JsonWriter::token(std::string_view text) {
  if (json_.size() > flush_bytes) output_(std::exchange(json_, {}));
  if (needs_comma_) json_ += starts_line_ ? "," : ", ";
  if (std::exchange(starts_line_, false)) json_.append("\n").append(open_groups_.size(), ' ');
  json_ += text;
  needs_comma_ = true;
}

void JsonWriter::open(Group group, std::string_view /*type*/) {
  starts_line_ = starts_line_ || (!open_groups_.empty() && open_groups_.back() == Group::rows);
  token(has_keys(group) ? "{" : "[");
  needs_comma_ = false;
  open_groups_.push_back(group);
}

void JsonWriter::close(Group group) {
  json_ += has_keys(group) ? '}' : ']';
  needs_comma_ = true;
  open_groups_.pop_back();
}

void JsonWriter::write_map(const Map& map) {
  // The keys 1 and "1" are distinct in the tree, and must stay so in JSON.
  std::unordered_map<std::string, std::size_t> uses;
  group(Group::table, {}, [&] {
    for (const MapEntry& entry : map.entries) {
      const std::string name = key_text(entry.key);
      const std::size_t use = ++uses[name];
      field(use == 1 ? name : name + "#" + std::to_string(use), entry.value);
    }
  });
}

void JsonWriter::write_object(const Object& instance) {
  if (instance.state) return value(*instance.state);
  instance.arguments.empty() ? value(instance.class_name) : value(instance.arguments);
}

}  // namespace tensorctl::cli
