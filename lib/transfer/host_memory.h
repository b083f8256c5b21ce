// Writable memory for tensors: fresh, or the pages of a mapped file.
#pragma once

#include <map>
#include <optional>

#include "io/local/read/mappings.h"
#include "tensorctl/transfer.h"

namespace tensorctl {

/// The pieces in which to fill such a block. Two threads that started on one huge page would both clear it.
inline constexpr std::uint64_t fresh_piece_bytes = 2 << 20;

/// A block of this size or more has pages of its own, and huge ones where the system gives them.
inline constexpr std::size_t least_bytes_in_pages = 2 << 20;

/// Throws std::bad_alloc.
[[nodiscard]] MemoryBlock allocate_block(std::size_t byte_size);

/// Turns mapped bytes into blocks without copying them.
class MappedPages {
 public:
  explicit MappedPages(const MaterializeOptions& options);

  [[nodiscard]] bool is_empty() const { return mappings_.empty(); }
  /// Nothing where the bytes have to be copied.
  [[nodiscard]] std::optional<MemoryBlock> hand_out(Bytes bytes);

 private:
  bool is_writable(const FileMapping& mapping);
  bool claim(Bytes bytes);

  bool is_last_use_;
  /// By their addresses.
  std::map<std::uintptr_t, const FileMapping*> mappings_;
  std::map<const FileMapping*, bool> is_writable_;
  std::map<std::uintptr_t, std::uintptr_t> begin_of_claim_ending_at_;
};

}  // namespace tensorctl
