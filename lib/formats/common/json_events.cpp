#include "formats/common/json_events.h"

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
  bool number_float(double /*value*/, const std::string& /*digits*/) { return emit({Kind::other}); }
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
