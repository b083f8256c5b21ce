// Python's integers, between a pickle's little-endian two's complement and decimal.
#pragma once

#include <string>
#include <string_view>

namespace tensorctl::pickle {

/// Both conversions take quadratic time, and Python itself prints no longer number.
inline constexpr std::size_t most_integer_bytes = 1800;

[[nodiscard]] std::string to_decimal(std::string_view bytes);
/// Throws Error (unsupported) for anything but digits after an optional minus, or for too many.
[[nodiscard]] std::string from_decimal(std::string_view decimal);

}  // namespace tensorctl::pickle
