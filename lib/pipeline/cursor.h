// The one buffered reader, for indexes whose size is known only at their end.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/storage.h"

namespace tensorctl {

/// A place in a file, with the bytes that follow it. Going past the end throws Error (corrupt), which says that `what`
/// is cut off. Both arguments must outlive it.
class Cursor {
 public:
  Cursor(const Storage& file, std::string_view what) : file_(file), what_(what), size_(file.size()) {}
  Cursor(Cursor&&) = default;
  Cursor(const Cursor&) = delete;

  void set_big_endian(bool is_big_endian) { is_big_endian_ = is_big_endian; }
  [[nodiscard]] std::uint64_t position() const { return position_; }
  [[nodiscard]] std::uint64_t remaining() const { return size_ - position_; }

  /// To any place inside the file. Reads nothing.
  void seek(std::uint64_t position) {
    position_ = position;
    // Before the buffer, the difference wraps around to a large number.
    const std::uint64_t within = position - buffer_start_;
    ahead_ = within < buffer_.size() ? std::string_view(&buffer_[within], buffer_.size() - within) : std::string_view();
  }

  /// Checks that this many bytes are left.
  void require(std::uint64_t byte_size) const;
  void skip(std::uint64_t byte_size);

  /// The bytes from here on that are in memory: at least `wanted`. Valid until the next call that reads.
  [[nodiscard]] std::string_view peek(std::uint64_t wanted) {
    if (wanted > ahead_.size()) refill(wanted);
    return ahead_;
  }

  /// Valid until the next call that reads.
  std::string_view take(std::uint64_t byte_size) {
    const std::string_view taken(peek(byte_size).data(), byte_size);
    ahead_.remove_prefix(byte_size);
    position_ += byte_size;
    return taken;
  }

  [[nodiscard]] std::size_t buffered() const { return ahead_.size(); }

  /// An unsigned number of 1 to 8 bytes.
  [[nodiscard]] std::uint64_t number(std::size_t width);
  [[nodiscard]] std::string string(std::uint64_t byte_size) { return std::string(take(byte_size)); }

 private:
  void refill(std::uint64_t wanted);

  const Storage& file_;
  std::string_view what_;
  std::uint64_t size_;
  bool is_big_endian_ = false;
  std::uint64_t position_ = 0;
  /// Not a string, whose short content would move with the cursor and leave `ahead_` behind.
  std::vector<char> buffer_;
  std::uint64_t buffer_start_ = 0;
  /// The part of the buffer from the position on.
  std::string_view ahead_;
  /// What has been read since the last jump.
  std::uint64_t run_bytes_ = 0;
};

}  // namespace tensorctl
