// Finds the gaps between claimed ranges, and reports those that are no padding.
#include "formats/kit/claimed_ranges.h"

#include <algorithm>
#include <bit>

#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl {

bool is_padding(const Storage& file, ByteRange gap) {
  // That of a huge page.
  constexpr std::uint64_t widest_alignment = 2 << 20;
  if (gap.size() >= widest_alignment || gap.end % std::bit_ceil(gap.size() + 1) != 0) return false;
  return read_string(file, gap.begin, gap.size()).find_first_not_of('\0') == std::string::npos;
}

void ClaimedRanges::claim(std::uint64_t offset, std::uint64_t byte_size) {
  if (byte_size == 0 || offset > max_size) return;
  const std::uint64_t end = offset + std::min(byte_size, max_size);
  // Tensors mostly lie back to back, and then one range holds them all.
  if (!ranges_.empty() && ranges_.back().end == offset) {
    ranges_.back().end = end;
  } else {
    ranges_.push_back({offset, end});
  }
}

void ClaimedRanges::claim_all_of(const ClaimedRanges& other) {
  ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end());
}

std::vector<ByteRange> ClaimedRanges::unclaimed(const Storage& file) const {
  std::vector<ByteRange> sorted = ranges_;
  sorted.push_back({file.size(), file.size()});
  std::sort(sorted.begin(), sorted.end(), [](ByteRange left, ByteRange right) { return left.begin < right.begin; });
  std::vector<ByteRange> gaps;
  std::uint64_t covered = 0;
  for (const ByteRange range : sorted) {
    if (range.begin > file.size()) break;
    if (range.begin > covered && !is_padding(file, {covered, range.begin})) gaps.push_back({covered, range.begin});
    covered = std::max(covered, range.end);
  }
  return gaps;
}

void ClaimedRanges::report(const Storage& file, const std::string& label, Origin& origin) const {
  const std::vector<ByteRange> gaps = unclaimed(file);
  if (gaps.empty()) return;
  std::uint64_t total = 0;
  for (const ByteRange gap : gaps) total += gap.size();
  const std::string where = gaps.size() == 1 ? "" : text("in {} places, the first ", gaps.size());
  origin.unread.push_back(
      {label, text("{} that no tensor refers to, {}at byte {}", count_text(total, "byte"), where, gaps.front().begin),
       total});
}

}  // namespace tensorctl
