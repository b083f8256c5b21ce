// All arithmetic on numbers that come from a file.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <string_view>

#include "core/fail.h"
#include "tensorctl/storage.h"

namespace tensorctl {

static_assert(std::endian::native == std::endian::little, "only little-endian hosts are supported");
static_assert(sizeof(std::size_t) == 8, "only 64-bit hosts are supported");

/// Results stay within 63 bits, so that they are safe as signed numbers and as file offsets.
inline constexpr std::uint64_t max_size = std::numeric_limits<std::int64_t>::max();

[[nodiscard]] inline std::uint64_t checked_add(std::uint64_t left, std::uint64_t right) {
  std::uint64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum) || sum > max_size) {
    fail(ErrorCode::corrupt, "a size overflows: {} + {}", left, right);
  }
  return sum;
}

[[nodiscard]] inline std::uint64_t checked_mul(std::uint64_t left, std::uint64_t right) {
  std::uint64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product) || product > max_size) {
    fail(ErrorCode::corrupt, "a size overflows: {} * {}", left, right);
  }
  return product;
}

[[nodiscard]] constexpr bool fits_within(std::uint64_t offset, std::uint64_t size, std::uint64_t total) {
  return offset <= total && size <= total - offset;
}

[[nodiscard]] constexpr std::uint64_t divide_rounding_up(std::uint64_t value, std::uint64_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

[[nodiscard]] constexpr std::uint64_t gap_to_multiple(std::uint64_t value, std::uint64_t multiple) {
  return (multiple - value % multiple) % multiple;
}

[[nodiscard]] inline Bytes slice(Bytes from, std::uint64_t offset, std::uint64_t size, std::string_view what) {
  if (!fits_within(offset, size, from.size())) {
    fail(ErrorCode::corrupt, "{} is cut off: it needs {} bytes at offset {}, of {} in all", what, size, offset,
         from.size());
  }
  return from.subspan(offset, size);
}

[[nodiscard]] inline Bytes as_bytes(std::string_view characters) {
  return std::as_bytes(std::span<const char>(characters));
}

[[nodiscard]] inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class T>
[[nodiscard]] T load_unaligned(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store_unaligned(std::byte* to, const T& value) {
  std::memcpy(to, &value, sizeof value);
}

template <class T>
void append_little_endian(std::string& to, T value) {
  to.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Reads little-endian fields in order. `what` names the whole in errors.
class ByteReader {
 public:
  ByteReader(Bytes bytes, std::string_view what) : bytes_(bytes), what_(what) {}

  [[nodiscard]] std::size_t position() const { return position_; }
  [[nodiscard]] std::size_t remaining() const { return bytes_.size() - position_; }

  Bytes take(std::uint64_t size) {
    const Bytes taken = slice(bytes_, position_, size, what_);
    position_ += size;
    return taken;
  }

  template <class T>
  T read() {
    return load_unaligned<T>(take(sizeof(T)).data());
  }

 private:
  Bytes bytes_;
  std::string_view what_;
  std::size_t position_ = 0;
};

}  // namespace tensorctl
