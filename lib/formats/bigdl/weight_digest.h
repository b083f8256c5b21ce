// The digest that BigDL's weight files carry, from libmd.
#pragma once

#include <md5.h>

#include <string>

#include "tensorctl/storage.h"

namespace tensorctl::bigdl {

class Md5 {
 public:
  static constexpr std::size_t digest_bytes = MD5_DIGEST_LENGTH;

  Md5() { MD5Init(&context_); }

  void add(Bytes bytes) { MD5Update(&context_, reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()); }
  /// Ends the message.
  [[nodiscard]] std::string digest() {
    std::string digest(digest_bytes, '\0');
    MD5Final(reinterpret_cast<std::uint8_t*>(digest.data()), &context_);
    return digest;
  }

 private:
  MD5_CTX context_{};
};

}  // namespace tensorctl::bigdl
