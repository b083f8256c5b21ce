// Flattens a tree to text, and names what that loses.
#include "formats/kit/text_metadata.h"

#include <set>

#include "core/fail.h"
#include "core/values/typed_values.h"

namespace tensorctl {

TextMetadata text_metadata(const Value& metadata, std::string_view format, TextRules rules) {
  TextMetadata flat;
  std::set<std::string> keys;
  const auto text_of = [&](const Value& value) {
    return rules == TextRules::json ? value.get_if<std::string>() : find_bytes(value);
  };
  std::vector<std::string> made_text;
  std::vector<std::string> dropped;
  const Value settings = without_tensors(metadata);
  if (const auto* map = settings.get_if<Map>()) {
    for (const auto& [key, value] : map->entries) {
      const std::string name = text_of(key) != nullptr ? *text_of(key) : key_text(key);
      const bool is_number = value.get_if<bool>() != nullptr || value.get_if<std::int64_t>() != nullptr ||
                             value.get_if<double>() != nullptr || value.get_if<BigInteger>() != nullptr;
      const std::string* string = text_of(value);
      const auto suits_json = [&] {
        return is_utf8(name) && (is_number || is_utf8(*string)) && keys.insert(name).second;
      };
      if ((!is_number && string == nullptr) || (rules == TextRules::json && !suits_json())) {
        dropped.push_back(name);
        continue;
      }
      flat.entries.emplace_back(name, is_number ? to_string(value) : *string);
      if (is_number || text_of(key) == nullptr) made_text.push_back(name);
    }
  } else if (!settings.is_null()) {
    dropped.push_back(printable(to_string(settings), 40));
  }
  std::string detail = text("{} metadata is a flat map of text", format);
  if (!made_text.empty()) detail += "; turned into text: " + name_list(made_text);
  if (!dropped.empty()) detail += "; dropped: " + name_list(dropped);
  if (!made_text.empty() || !dropped.empty()) flat.loss = Loss{LossKind::metadata, detail};
  return flat;
}

void check_no_metadata(const Value& metadata, std::string_view format, std::vector<Loss>& losses) {
  const Value settings = without_tensors(metadata);
  if (settings.is_null() || settings == Value(Map{})) return;
  losses.push_back(
      {LossKind::metadata, text("{} cannot hold metadata; dropped: {}", format, printable(to_string(settings), 80))});
}

}  // namespace tensorctl
