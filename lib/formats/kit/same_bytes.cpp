// Compares a piece at a time.
#include "formats/kit/same_bytes.h"

#include <algorithm>

#include "core/storages.h"

namespace tensorctl {

bool hold_same_bytes(const Storage& left, const Storage& right) {
  constexpr std::uint64_t step_bytes = 1 << 20;
  if (left.size() != right.size()) return false;
  for (std::uint64_t offset = 0; offset < left.size(); offset += step_bytes) {
    const std::uint64_t size = std::min(step_bytes, left.size() - offset);
    if (read_string(left, offset, size) != read_string(right, offset, size)) return false;
  }
  return true;
}

}  // namespace tensorctl
