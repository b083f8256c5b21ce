#include "pipeline/cursor.h"

#include <algorithm>

#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl {

void ForwardReader::require(std::uint64_t byte_size) const {
  if (byte_size > size_ - position_)
    fail_cut_off(text("it is cut off: {}", what_), checked_add(position_, byte_size), size_);
}

void ForwardReader::skip(std::uint64_t byte_size) {
  require(byte_size);
  position_ += byte_size;
}

std::string_view ForwardReader::take(std::uint64_t byte_size) {
  constexpr std::uint64_t least_read = 64 << 10;
  const std::uint64_t start = position_;
  skip(byte_size);
  if (position_ > buffer_start_ + buffer_.size()) {
    buffer_ = read_string(file_, start, std::min(std::max(byte_size, least_read), size_ - start));
    buffer_start_ = start;
  }
  return std::string_view(buffer_).substr(start - buffer_start_, byte_size);
}

std::uint64_t ForwardReader::number(std::size_t width) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, take(width).data(), width);
  return is_big_endian_ ? __builtin_bswap64(bits) >> (64 - 8 * width) : bits;
}

}  // namespace tensorctl
