// S3's XML is flat and has no attributes where it matters, so finding tags is enough, and no entity is ever defined.
#include "io/http/documents.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

namespace tensorctl::http {
namespace {

constexpr auto xml_entities = std::to_array<std::pair<std::string_view, char>>(
    {{"&amp;", '&'}, {"&lt;", '<'}, {"&gt;", '>'}, {"&quot;", '"'}, {"&apos;", '\''}});

/// Removes the character or the entity that `rest` starts with.
char take_xml_character(std::string_view& rest) {
  for (const auto& [entity, character] : xml_entities) {
    if (!rest.starts_with(entity)) continue;
    rest.remove_prefix(entity.size());
    return character;
  }
  if (rest.starts_with("&#")) {
    const bool is_hexadecimal = rest.starts_with("&#x");
    const char* last = rest.data() + rest.size();
    signed char code = 0;
    const auto [end, error] =
        std::from_chars(rest.data() + (is_hexadecimal ? 3 : 2), last, code, is_hexadecimal ? 16 : 10);
    if (error == std::errc() && end != last && *end == ';') {
      rest.remove_prefix(static_cast<std::size_t>(end - rest.data()) + 1);
      return static_cast<char>(code);
    }
  }
  const char first = rest.front();
  rest.remove_prefix(1);
  return first;
}

void add_json_fields(const nlohmann::json& object, const std::string& prefix, JsonFields& fields) {
  if (!object.is_object()) return;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (member->is_string()) fields[prefix + member.key()] = member->get_ref<const std::string&>();
    if (member->is_number_unsigned()) fields[prefix + member.key()] = std::to_string(member->get<std::uint64_t>());
    if (prefix.empty()) add_json_fields(*member, member.key() + ".", fields);
  }
}

}  // namespace

std::vector<std::string_view> xml_elements(std::string_view xml, std::string_view name) {
  const std::string opening = std::string("<").append(name).append(">");
  const std::string closing = std::string("</").append(name).append(">");
  std::vector<std::string_view> found;
  for (std::size_t start = xml.find(opening); start != std::string_view::npos; start = xml.find(opening)) {
    xml.remove_prefix(start + opening.size());
    const std::size_t end = xml.find(closing);
    if (end == std::string_view::npos) break;
    found.push_back(xml.substr(0, end));
    xml.remove_prefix(end);
  }
  return found;
}

std::string xml_text(std::string_view xml, std::string_view name) {
  const std::vector<std::string_view> found = xml_elements(xml, name);
  std::string plain;
  for (std::string_view rest = found.empty() ? "" : found.front(); !rest.empty();) plain += take_xml_character(rest);
  return plain;
}

std::string xml_escaped(std::string_view plain) {
  std::string escaped;
  for (const char character : plain) {
    const auto* entity = std::find_if(xml_entities.begin(), xml_entities.end(),
                                      [&](const auto& each) { return each.second == character; });
    escaped += entity != xml_entities.end() ? entity->first : std::string_view(&character, 1);
  }
  return escaped;
}

JsonFields json_fields(std::string_view json) {
  JsonFields fields;
  add_json_fields(nlohmann::json::parse(json, nullptr, false), "", fields);
  return fields;
}

bool for_each_json_object(std::string_view json, const std::function<void(JsonFields)>& visit) {
  const nlohmann::json array = nlohmann::json::parse(json, nullptr, false);
  if (!array.is_array()) return false;
  for (const nlohmann::json& object : array) {
    JsonFields fields;
    add_json_fields(object, "", fields);
    visit(std::move(fields));
  }
  return true;
}

}  // namespace tensorctl::http
