// Wraps bytes and numbers as values that remember their exact type.
#include "core/values/typed_values.h"

#include <bit>
#include <cmath>

#include "tensorctl/text.h"

namespace tensorctl {
namespace {

constexpr std::uint32_t f32_mantissa = 0x7f'ffff;
constexpr int extra_mantissa_bits = 29;

}  // namespace

Value typed(Value value, std::string_view exact_type) {
  value.exact_type = exact_type;
  return value;
}

Value text_or_blob(std::string bytes) { return is_utf8(bytes) ? Value(std::move(bytes)) : Blob{std::move(bytes)}; }

const std::string* find_bytes(const Value& value) {
  const auto* blob = value.get_if<Blob>();
  return blob != nullptr ? &blob->bytes : value.get_if<std::string>();
}

Value f32_value(float number) {
  if (!std::isnan(number)) return static_cast<double>(number);
  const std::uint64_t bits = std::bit_cast<std::uint32_t>(number);
  return std::bit_cast<double>(bits >> 31 << 63 | 0x7ffULL << 52 | (bits & f32_mantissa) << extra_mantissa_bits);
}

float f32_of(double number) {
  const auto bits = std::bit_cast<std::uint64_t>(number);
  const auto payload = static_cast<std::uint32_t>(bits >> extra_mantissa_bits) & f32_mantissa;
  if (!std::isnan(number) || payload == 0) return static_cast<float>(number);
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits >> 63 << 31) | 0x7f80'0000 | payload);
}

}  // namespace tensorctl
