// Adapts nlohmann's SAX parser, and brings JSON files into the form that it takes.
#include "containers/json/json_events.h"

#include <utf8.h>

#include <algorithm>
#include <cstring>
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

}  // namespace

std::string text_file_as_utf8(std::string content) {
  if (content.starts_with("\xEF\xBB\xBF")) return content.substr(3);
  const bool is_big_endian = content.starts_with("\xFE\xFF");
  if (!is_big_endian && !content.starts_with("\xFF\xFE")) return content;
  std::u16string units(content.size() / 2 - 1, u'\0');
  std::memcpy(units.data(), &content[2], 2 * units.size());
  for (char16_t& unit : units) unit = is_big_endian ? __builtin_bswap16(unit) : unit;
  // The head of a file may end between the two halves of a character.
  if (!units.empty() && (units.back() & 0xFC00) == 0xD800) units.pop_back();
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    fail(ErrorCode::corrupt, "it starts as UTF-16 text, but is none");
  }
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
