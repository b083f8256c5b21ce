#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "tensorctl/storage.h"

namespace tensorctl::bigdl {

/// RFC 1321. It is what BigDL's weight files carry, and is used for nothing else.
class Md5 {
 public:
  static constexpr std::size_t digest_bytes = 16;

  void add(Bytes bytes);
  /// Ends the message.
  [[nodiscard]] std::string digest();

 private:
  void add_block(const std::byte* block);

  std::array<std::uint32_t, 4> state_ = {0x6745'2301, 0xefcd'ab89, 0x98ba'dcfe, 0x1032'5476};
  std::array<std::byte, 64> pending_{};
  std::uint64_t size_ = 0;
};

}  // namespace tensorctl::bigdl
