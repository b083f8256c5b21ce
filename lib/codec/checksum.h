// The XXH3 hashes of chunks and of tensors.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "tensorctl/storage.h"

struct XXH3_state_s;

namespace tensorctl {

/// XXH3, 64 bits.
[[nodiscard]] std::uint64_t checksum(Bytes bytes, std::uint64_t seed = 0);

/// XXH3, 128 bits, as 32 hexadecimal digits.
[[nodiscard]] std::string content_hash(Bytes bytes);

/// content_hash() of bytes that come in pieces.
class ContentHasher {
 public:
  ContentHasher();

  void add(Bytes bytes);
  /// Returns the hash, and starts again.
  [[nodiscard]] std::string take();

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const;
  };

  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace tensorctl
