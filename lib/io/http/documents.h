// Takes the few values that are needed out of a server's XML or JSON.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tensorctl::http {

/// What stands between each <name> and its </name>. S3 nests no element in one of its own name.
[[nodiscard]] std::vector<std::string_view> xml_elements(std::string_view xml, std::string_view name);
/// The text of the first, with its entities decoded. Empty if there is none.
[[nodiscard]] std::string xml_text(std::string_view xml, std::string_view name);
[[nodiscard]] std::string xml_escaped(std::string_view plain);

/// The strings and numbers of an object. Those of an object inside it have names such as "lfs.oid".
using JsonFields = std::map<std::string, std::string, std::less<>>;

/// Empty for anything but a JSON object.
[[nodiscard]] JsonFields json_fields(std::string_view json);
/// False unless it is a JSON array.
[[nodiscard]] bool for_each_json_object(std::string_view json, const std::function<void(JsonFields)>& visit);

}  // namespace tensorctl::http
