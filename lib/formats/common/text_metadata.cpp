#include "formats/common/text_metadata.h"

#include "core/fail.h"
#include "formats/common/typed_values.h"

namespace tensorctl {

TextMetadata text_metadata(const Value& metadata, std::string_view format) {
  TextMetadata flat;
  std::vector<std::string> made_text;
  std::vector<std::string> dropped;
  const Value settings = without_tensors(metadata);
  if (const auto* map = settings.get_if<Map>()) {
    for (const auto& [key, value] : map->entries) {
      const std::string name = find_bytes(key) != nullptr ? *find_bytes(key) : key_text(key);
      const bool is_number = value.get_if<bool>() != nullptr || value.get_if<std::int64_t>() != nullptr ||
                             value.get_if<double>() != nullptr || value.get_if<BigInteger>() != nullptr;
      if (!is_number && find_bytes(value) == nullptr) {
        dropped.push_back(name);
        continue;
      }
      flat.entries.emplace_back(name, is_number ? to_string(value) : *find_bytes(value));
      if (is_number || find_bytes(key) == nullptr) made_text.push_back(name);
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
