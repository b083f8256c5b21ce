// How one piece of a weight must change, in a form that is quick to make and to write.
#pragma once

#include <cstdint>
#include <vector>

#include "tensorctl/storage.h"

namespace tensorctl {

class Patch {
 public:
  /// Both have one size, of a few MiB at most.
  Patch(Bytes old_bytes, Bytes new_bytes);

  [[nodiscard]] bool is_empty() const { return bytes_.empty(); }
  /// True if write_to() fills all of the piece, which then need not hold the old bytes.
  [[nodiscard]] bool is_whole() const { return places_.empty() && !bytes_.empty(); }
  void write_to(MutableBytes piece) const;

 private:
  /// The words of eight bytes that differ. Empty where `bytes_` is the whole piece.
  std::vector<std::uint32_t> places_;
  std::vector<std::byte> bytes_;
};

}  // namespace tensorctl
