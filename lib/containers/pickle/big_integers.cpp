// Converts integers of any size between bytes and decimal digits.
#include "containers/pickle/big_integers.h"

#include <algorithm>

#include "core/fail.h"

namespace tensorctl::pickle {
namespace {

bool is_negative(std::string_view bytes) { return !bytes.empty() && static_cast<unsigned char>(bytes.back()) >= 0x80; }

void negate(std::string& bytes) {
  unsigned carry = 1;
  for (char& byte : bytes) {
    carry += ~static_cast<unsigned>(static_cast<unsigned char>(byte)) & 0xFFU;
    byte = static_cast<char>(carry);
    carry >>= 8U;
  }
}

/// number = number * factor + addend, on little-endian digits in `base`.
void multiply_add(std::string& digits, unsigned base, unsigned factor, unsigned addend) {
  for (char& digit : digits) {
    addend += static_cast<unsigned char>(digit) * factor;
    digit = static_cast<char>(addend % base);
    addend /= base;
  }
  for (; addend != 0; addend /= base) digits += static_cast<char>(addend % base);
}

}  // namespace

std::string to_decimal(std::string_view bytes) {
  std::string magnitude(bytes);
  if (is_negative(bytes)) negate(magnitude);
  std::string digits(1, '\0');
  for (auto byte = magnitude.rbegin(); byte != magnitude.rend(); ++byte) {
    multiply_add(digits, 10, 256, static_cast<unsigned char>(*byte));
  }
  for (char& digit : digits) digit = static_cast<char>('0' + digit);
  if (is_negative(bytes)) digits += '-';
  std::reverse(digits.begin(), digits.end());
  return digits;
}

std::string from_decimal(std::string_view decimal) {
  const std::string_view digits = decimal.substr(decimal.starts_with('-') ? 1 : 0);
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string_view::npos ||
      digits.size() > most_integer_bytes * 12 / 5) {
    fail(ErrorCode::unsupported, "the integer {} cannot be written", quote(decimal));
  }
  std::string bytes;
  for (const char digit : digits) multiply_add(bytes, 256, 10, static_cast<unsigned>(digit - '0'));
  if (is_negative(bytes)) bytes += '\0';
  if (decimal.starts_with('-')) negate(bytes);
  return bytes;
}

}  // namespace tensorctl::pickle
