// What several schemes need to read their settings.
#include "ops/quantized/schemes.h"

#include <algorithm>

#include "catalog/folder/json_file.h"
#include "core/checked.h"
#include "tensorctl/content.h"

namespace tensorctl::quantized {

void require_known(std::string_view key, std::string_view found, std::initializer_list<std::string_view> known) {
  if (std::find(known.begin(), known.end(), found) != known.end()) return;
  std::string names;
  for (const std::string_view name : known) names.append(names.empty() ? "" : ", ").append(name);
  fail(ErrorCode::unsupported, "cannot dequantize the {} {}, only {}", key, quote(found), names);
}

Blocks blocks_under(SettingsView settings, std::string_view key) {
  const std::vector<std::uint64_t> sides = settings.whole_numbers(key);
  if (sides.size() != 2 || sides[0] == 0 || sides[1] == 0)
    fail(ErrorCode::corrupt, "the setting {} must be two numbers above 0", quote(key));
  return {sides[0], sides[1]};
}

Value json_in(const Tensor& part) {
  constexpr std::uint64_t longest = 64 << 10;
  expect_dtype(part, {DType::u8});
  if (part.byte_size() > longest)
    fail(ErrorCode::limit, "{} has {} bytes of settings, above the limit of {}", quote(part.name), part.byte_size(),
         longest);
  const std::vector<std::uint8_t> bytes = read_values<std::uint8_t>(part);
  std::optional<Value> value = parse_json_value(as_text(std::as_bytes(std::span(bytes))));
  if (!value || value->get_if<Map>() == nullptr) fail(ErrorCode::corrupt, "{} holds no JSON object", quote(part.name));
  return std::move(*value);
}

}  // namespace tensorctl::quantized
