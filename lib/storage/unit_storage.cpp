// Widens a byte range to units, and cuts the result back.
#include "storage/unit_storage.h"

#include <algorithm>
#include <cstring>

#include "core/buffer.h"
#include "pipeline/scan.h"

namespace tensorctl {

void UnitStorage::do_read(std::uint64_t offset, MutableBytes into) const {
  // Long reads go in steps, which bounds the scratch memory. Twice a chunk, so that widening reads whole chunks.
  const std::uint64_t step_units = std::max<std::uint64_t>(1, 2 * chunk_bytes / unit_bytes_);
  while (!into.empty()) {
    const std::uint64_t unit = offset / unit_bytes_;
    const std::uint64_t skipped = offset % unit_bytes_;
    std::uint64_t done = std::min(into.size() / unit_bytes_, step_units - unit % step_units) * unit_bytes_;
    if (skipped == 0 && done != 0) {
      read_units(unit, into.first(done));
    } else {
      Scratch scratch;
      const MutableBytes whole = scratch.resize(std::min(unit_bytes_, size() - unit * unit_bytes_));
      read_units(unit, whole);
      done = std::min<std::size_t>(into.size(), whole.size() - skipped);
      std::memcpy(into.data(), whole.data() + skipped, done);
    }
    offset += done;
    into = into.subspan(done);
  }
}

}  // namespace tensorctl
