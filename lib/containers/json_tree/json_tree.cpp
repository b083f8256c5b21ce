// Builds values from nlohmann's SAX events, which keep the order of keys and the digits of large integers.
#include "containers/json_tree/json_tree.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "containers/json/json_events.h"
#include "core/fail.h"
#include "core/storages.h"

namespace tensorctl {
namespace {

/// JSON has no NaN or infinity, so each passes the parser as a string with a NUL before its name.
std::string with_constants_as_strings(std::string_view json) {
  std::string quoted;
  bool is_in_string = false;
  while (!json.empty()) {
    std::size_t taken = is_in_string && json.front() == '\\' ? 2 : 1;
    if (json.front() == '"') is_in_string = !is_in_string;
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!is_in_string && json.starts_with(word)) taken = word.size();
    }
    const std::string_view token = json.substr(0, taken);
    quoted += taken > 2 ? text("\"\\u0000{}\"", token) : std::string(token);
    json.remove_prefix(token.size());
  }
  return quoted;
}

class JsonTreeBuilder {
 public:
  explicit JsonTreeBuilder(const Limits& limits) : limits_(limits) {}

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& digits) {
    return add(digits.find_first_of(".eE") == std::string::npos ? Value(BigInteger{digits}) : Value(value));
  }
  bool string(std::string& value) {
    const std::string_view word = value.starts_with('\0') ? std::string_view(value).substr(1) : "";
    if (word == "NaN") return add(std::nan(""));
    if (word == "Infinity" || word == "-Infinity") return add(word.front() == '-' ? -HUGE_VAL : HUGE_VAL);
    return add(std::move(value));
  }
  bool binary(nlohmann::json::binary_t& /*value*/) { return add({}); }
  bool start_object(std::size_t /*size*/) { return open(Map{}); }
  bool start_array(std::size_t /*size*/) { return open(List{}); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& name) {
    open_.back().key = std::move(name);
    return true;
  }
  static bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                          const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    fail(ErrorCode::corrupt, "it is not valid JSON: {}", printable(reason.substr(reason.find("] ") + 2), 160));
  }

  Value root;

 private:
  struct OpenValue {
    Value value;
    std::string key{};
    std::unordered_map<std::string, std::size_t> positions{};
  };

  bool open(Value value) {
    check_limit(open_.size() + 1, limits_.max_nesting, "the depth of nesting", "max_nesting");
    open_.push_back({std::move(value)});
    return true;
  }

  bool close() {
    Value closed = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(closed));
  }

  bool add(Value value) {
    check_limit(++count_, limits_.max_values, "the number of values", "max_values");
    if (open_.empty()) {
      root = std::move(value);
    } else if (auto* list = std::get_if<List>(&open_.back().value.data)) {
      list->items.push_back(std::move(value));
    } else {
      // Of a repeated key the last value counts.
      OpenValue& object = open_.back();
      std::vector<MapEntry>& entries = std::get<Map>(object.value.data).entries;
      const auto [known, is_new] = object.positions.try_emplace(object.key, entries.size());
      (is_new ? entries.emplace_back() : entries[known->second]) = MapEntry{object.key, std::move(value)};
    }
    return true;
  }

  const Limits& limits_;
  std::vector<OpenValue> open_;
  std::uint64_t count_ = 0;
};

}  // namespace

Value parse_json_tree(std::string_view json, const Limits& limits) {
  if (json.find('\0') != std::string_view::npos) fail(ErrorCode::corrupt, "it is not valid JSON: it has a NUL");
  JsonTreeBuilder builder(limits);
  nlohmann::json::sax_parse(with_constants_as_strings(json), &builder);
  return std::move(builder.root);
}

Value read_json_tree(const Storage& bytes, const Limits& limits) {
  check_limit(bytes.size(), limits.max_index_bytes, "the size of the JSON text", "max_index_bytes");
  const std::string json = read_string(bytes, 0, bytes.size());
  bytes.confirm_reads();
  return parse_json_tree(text_file_as_utf8(json), limits);
}

}  // namespace tensorctl
