#include "containers/json/json_events.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/fail.h"

namespace tensorctl {
namespace {

using Kind = JsonEvent::Kind;

class Adapter {
 public:
  Adapter(JsonHandler& handler, std::string_view what, std::size_t json_size)
      : handler_(handler), what_(what), json_size_(json_size) {}

  bool null() { return emit({Kind::null}); }
  bool boolean(bool /*value*/) { return emit({Kind::other}); }
  bool number_integer(std::int64_t /*value*/) { return emit({Kind::other}); }
  bool number_unsigned(std::uint64_t value) { return emit({.kind = Kind::natural_number, .number = value}); }
  bool number_float(double value, const std::string& /*digits*/) { return emit({.real = value}); }
  bool string(std::string& value) { return emit({.kind = Kind::string, .string = value}); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return emit({Kind::other}); }
  bool start_object(std::size_t /*size*/) { return open(Kind::object); }
  bool start_array(std::size_t /*size*/) { return open(Kind::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    key_ = name;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const nlohmann::json::exception& error) {
    if (position > json_size_)
      fail(ErrorCode::corrupt, "{} ends in the middle of its JSON (incomplete download?)", what_);
    // The library's message starts with its own error number and position.
    std::string_view reason = error.what();
    if (const std::size_t dash = reason.find(" - "); dash != std::string_view::npos) reason.remove_prefix(dash + 3);
    fail(ErrorCode::corrupt, "{} is not valid JSON at its byte {}: {}", what_, position, printable(reason, 120));
  }

 private:
  bool emit(JsonEvent event) {
    event.depth = depth_;
    event.key = key_;
    handler_.handle(event);
    key_.clear();
    return true;
  }

  bool open(Kind kind) {
    emit({kind});
    ++depth_;
    return true;
  }

  bool close() {
    --depth_;
    return emit({Kind::end});
  }

  JsonHandler& handler_;
  std::string_view what_;
  std::size_t json_size_;
  std::size_t depth_ = 0;
  std::string key_;
};

void append_utf8(char32_t code_point, std::string& to) {
  const int trailing = code_point < 0x80 ? 0 : code_point < 0x800 ? 1 : code_point < 0x10000 ? 2 : 3;
  const unsigned lead = trailing == 0 ? 0 : 0xFF80U >> trailing;
  to += static_cast<char>(lead | code_point >> (6 * trailing));
  for (int left = trailing; left-- > 0;) to += static_cast<char>(0x80 | (code_point >> (6 * left) & 0x3F));
}

}  // namespace

std::string text_file_as_utf8(std::string content) {
  if (content.starts_with("\xEF\xBB\xBF")) return content.substr(3);
  const bool is_big_endian = content.starts_with("\xFE\xFF");
  if (!is_big_endian && !content.starts_with("\xFF\xFE")) return content;
  const auto unit_at = [&](std::size_t offset) -> char32_t {
    const auto byte = [&](std::size_t index) -> char32_t {
      return static_cast<unsigned char>(content[offset + index]);
    };
    return is_big_endian ? byte(0) << 8 | byte(1) : byte(1) << 8 | byte(0);
  };
  std::string utf8;
  for (std::size_t offset = 2; offset + 2 <= content.size(); offset += 2) {
    char32_t code_point = unit_at(offset);
    if (code_point >> 10 == 0x36 && offset + 4 <= content.size() && unit_at(offset + 2) >> 10 == 0x37) {
      offset += 2;
      code_point = 0x10000 + ((code_point & 0x3FF) << 10 | (unit_at(offset) & 0x3FF));
    }
    append_utf8(code_point, utf8);
  }
  return utf8;
}

std::string without_python_constants(std::string json) {
  if (json.find("NaN") == std::string::npos && json.find("Infinity") == std::string::npos) return json;
  bool is_in_string = false;
  for (std::size_t position = 0; position < json.size(); ++position) {
    if (json[position] == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (json[position] == '\\') ++position;
      continue;
    }
    for (const std::string_view word : {"NaN", "Infinity"}) {
      if (json.compare(position, word.size(), word) == 0)
        json.replace(position, word.size(), "0" + std::string(word.size() - 1, ' '));
    }
  }
  return json;
}

void parse_json(std::string_view json, std::string_view what, JsonHandler& handler) {
  // The library takes a NUL for the end of the input, which would hide whatever follows it.
  if (const std::size_t end = json.find('\0');
      json.find_first_not_of(std::string_view("\0 ", 2), end) != std::string_view::npos) {
    fail(ErrorCode::corrupt, "{} is not valid JSON: it has a NUL at its byte {}", what, end);
  }
  Adapter adapter(handler, what, json.size());
  nlohmann::json::sax_parse(json.data(), json.data() + json.size(), &adapter);
}

std::string json_string(std::string_view utf8) {
  const bool is_plain = std::none_of(utf8.begin(), utf8.end(), [](char character) {
    return static_cast<unsigned char>(character) < 0x20 || character == '"' || character == '\\';
  });
  return is_plain ? std::string("\"").append(utf8).append("\"") : nlohmann::json(utf8).dump();
}

}  // namespace tensorctl
