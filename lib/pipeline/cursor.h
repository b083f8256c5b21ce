#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensorctl/storage.h"

namespace tensorctl {

/// Reads the fields of a file in order, through a buffer, where their total size is not known beforehand.
/// Going past the end throws Error (corrupt), which says that `what` is cut off.
class ForwardReader {
 public:
  ForwardReader(const Storage& file, std::string_view what) : file_(file), what_(what), size_(file.size()) {}

  void set_big_endian(bool is_big_endian) { is_big_endian_ = is_big_endian; }
  [[nodiscard]] std::uint64_t position() const { return position_; }

  /// Checks that this many bytes are left.
  void require(std::uint64_t byte_size) const;
  void skip(std::uint64_t byte_size);
  /// An unsigned number of 1 to 8 bytes.
  [[nodiscard]] std::uint64_t number(std::size_t width);
  [[nodiscard]] std::string string(std::uint64_t byte_size) { return std::string(take(byte_size)); }

 private:
  [[nodiscard]] std::string_view take(std::uint64_t byte_size);

  const Storage& file_;
  std::string_view what_;
  std::uint64_t size_;
  bool is_big_endian_ = false;
  std::uint64_t position_ = 0;
  std::string buffer_;
  std::uint64_t buffer_start_ = 0;
};

}  // namespace tensorctl
