// Refills the buffer, and reports where a file is cut off.
#include "pipeline/cursor.h"

#include <algorithm>

#include "core/checked.h"

namespace tensorctl {

void Cursor::require(std::uint64_t byte_size) const {
  if (byte_size > remaining()) fail_cut_off(text("it is cut off: {}", what_), checked_add(position_, byte_size), size_);
}

void Cursor::skip(std::uint64_t byte_size) {
  require(byte_size);
  seek(position_ + byte_size);
}

// Reads grow while they follow each other, and are short again after a jump over weights. No byte of a run is read
// twice, since going back in a deflated file would start it again.
void Cursor::refill(std::uint64_t wanted) {
  constexpr std::uint64_t shortest_read = 8 << 10;
  constexpr std::uint64_t longest_read = 1 << 20;
  require(wanted);
  const std::size_t kept = ahead_.size();
  if (position_ + kept != buffer_start_ + buffer_.size()) run_bytes_ = 0;
  const std::uint64_t count =
      std::min(std::max(wanted - kept, std::clamp(run_bytes_, shortest_read, longest_read)), remaining() - kept);
  buffer_.erase(buffer_.begin(), buffer_.end() - static_cast<std::ptrdiff_t>(kept));
  buffer_start_ = position_;
  ahead_ = {};
  buffer_.resize(kept + count);
  try {
    file_.read(position_ + kept, std::as_writable_bytes(std::span(buffer_)).subspan(kept));
  } catch (...) {
    buffer_.clear();
    throw;
  }
  run_bytes_ += count;
  ahead_ = {buffer_.data(), buffer_.size()};
}

std::uint64_t Cursor::number(std::size_t width) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, take(width).data(), width);
  return is_big_endian_ ? __builtin_bswap64(bits) >> (64 - 8 * width) : bits;
}

}  // namespace tensorctl
