// The memory behind TensorResources.
#pragma once

#include <vector>

#include "core/buffer.h"

namespace tensorctl::embedded {

/// Hands out memory from blocks that it keeps. After clear(), the same requests in the same order fit again.
class Arena {
 public:
  /// Blocks grow ahead of need, but not beyond `largest_growth` bytes.
  explicit Arena(std::uint64_t largest_growth) : largest_growth_(largest_growth) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Uninitialised, and aligned to 64 bytes.
  [[nodiscard]] MutableBytes allocate(std::size_t byte_size);
  void clear() noexcept;
  void free_unused_blocks() noexcept;
  [[nodiscard]] std::uint64_t reserved_bytes() const noexcept;

 private:
  struct Block {
    Buffer memory;
    std::size_t used = 0;
  };

  [[nodiscard]] Block& block_with_room(std::size_t byte_size);

  std::uint64_t largest_growth_;
  std::vector<Block> blocks_;
};

}  // namespace tensorctl::embedded
