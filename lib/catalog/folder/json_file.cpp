// Reads JSON files as trees, and writes trees as transformers does.
#include "catalog/folder/json_file.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "containers/json/json_events.h"
#include "containers/json_tree/json_tree.h"
#include "core/fail.h"
#include "core/storages.h"

namespace tensorctl {
namespace {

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
  return in_file(file.label(), [&] { return parse_json_tree(read_text(file, limits), limits); });
}

std::optional<Value> parse_json_value(std::string_view json) {
  try {
    return parse_json_tree(json, {});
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
