// Builds values from nlohmann's SAX events, which keep the order of keys and the digits of large integers.
#include "catalog/folder/json_file.h"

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
      (is_new ? entries.emplace_back() : entries[known->second]) = {object.key, std::move(value)};
    }
    return true;
  }

  const Limits& limits_;
  std::vector<OpenValue> open_;
  std::uint64_t count_ = 0;
};

Value parse_tree(std::string_view json, const Limits& limits) {
  if (json.find('\0') != std::string_view::npos) fail(ErrorCode::corrupt, "it is not valid JSON: it has a NUL");
  JsonTreeBuilder builder(limits);
  nlohmann::json::sax_parse(with_constants_as_strings(json), &builder);
  return std::move(builder.root);
}

std::string read_text(const Location& file, const Limits& limits) {
  const StoragePtr bytes = file.open();
  check_limit(bytes->size(), limits.max_index_bytes, "the size of the file", "max_index_bytes");
  return text_file_as_utf8(read_string(*bytes, 0, bytes->size()));
}

bool is_json_lines(std::string_view lines) {
  bool has_value = false;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(lines.size(), line.size() + 1));
    if (line.find_first_not_of(" \r") == std::string_view::npos) continue;
    if (!nlohmann::json::accept(line)) return false;
    has_value = true;
  }
  return has_value;
}

void append_json(const Value& value, std::size_t depth, std::string& json) {
  const auto start_line = [&](std::size_t level) { json.append("\n").append(2 * level, ' '); };
  if (const auto* map = value.get_if<Map>()) {
    json += '{';
    for (const MapEntry& entry : map->entries) {
      if (&entry != map->entries.data()) json += ',';
      start_line(depth + 1);
      json += json_string(key_text(entry.key)) + ": ";
      append_json(entry.value, depth + 1, json);
    }
    if (!map->entries.empty()) start_line(depth);
    json += '}';
  } else if (const std::vector<Value>* items = value.find_items()) {
    json += '[';
    for (const Value& item : *items) {
      if (&item != items->data()) json += ',';
      start_line(depth + 1);
      append_json(item, depth + 1, json);
    }
    if (!items->empty()) start_line(depth);
    json += ']';
  } else if (const auto* string = value.get_if<std::string>()) {
    json += json_string(*string);
  } else if (const auto* flag = value.get_if<bool>()) {
    json += *flag ? "true" : "false";
  } else if (const auto* real = value.get_if<double>(); real != nullptr && !std::isfinite(*real)) {
    json += std::isnan(*real) ? "NaN" : *real < 0 ? "-Infinity" : "Infinity";
  } else {
    json += value.is_null() ? "null" : to_string(value);
  }
}

}  // namespace

Value read_json_file(const Location& file, const Limits& limits) {
  return in_file(file.label(), [&] { return parse_tree(read_text(file, limits), limits); });
}

std::optional<Value> parse_json_value(std::string_view json) {
  try {
    return parse_tree(json, {});
  } catch (const Error&) {
    return std::nullopt;
  }
}

void require_json_parses(const Location& file, const Limits& limits) {
  struct Ignoring final : JsonHandler {
    void handle(const JsonEvent& /*event*/) override {}
  } ignoring;
  in_file(file.label(), [&] {
    std::string json = without_python_constants(read_text(file, limits));
    // A vocabulary may have half of a surrogate pair, which Python reads and the parser refuses.
    for (std::size_t at = json.find("\\u"); at != std::string::npos; at = json.find("\\u", at + 1)) {
      if (json[at + 2] == 'd' || json[at + 2] == 'D') json[at + 2] = '0';
    }
    try {
      parse_json(json, "it", ignoring);
    } catch (const Error&) {
      if (!is_json_lines(json)) throw;
    }
  });
}

std::string json_file_text(const Value& tree) {
  std::string json;
  append_json(tree, 0, json);
  return json + '\n';
}

std::string text_under(const Value* tree, std::string_view key) {
  const Value* value = tree != nullptr ? tree->find(key) : nullptr;
  const auto* string = value != nullptr ? value->get_if<std::string>() : nullptr;
  return string != nullptr ? *string : "";
}

}  // namespace tensorctl
