// Joins the CRCs of the ranges that were read, in any order.
#include "storage/checked_record.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "core/buffer.h"
#include "core/fail.h"
#include "core/storages.h"
#include "pipeline/scan.h"

namespace tensorctl {
namespace {

// Scattered reads would make the list of parts grow without end, and those left out are simply read again.
constexpr std::size_t most_parts = 1024;

class CheckedRecord final : public DerivedStorage {
 public:
  CheckedRecord(const StoragePtr& source, const CrcAlgorithm& algorithm, std::uint32_t expected, std::string label,
                std::string record)
      : DerivedStorage(source, source->size()),
        algorithm_(algorithm),
        expected_(expected),
        label_(std::move(label)),
        record_(std::move(record)) {}

  void confirm_reads() const override {
    Scratch scratch;
    while (!is_confirmed_) {
      const auto [begin, end] = first_gap(0);
      if (begin == end) break;
      add_part(begin, scratch.fetch(source(), begin, end - begin));
    }
    const std::lock_guard lock(mutex_);
    if (!is_confirmed_) judge();
    source().confirm_reads();
  }

 private:
  struct Part {
    std::uint64_t end;
    std::uint32_t crc;
  };

  void do_read(std::uint64_t offset, MutableBytes into) const override {
    source().read(offset, into);
    add_part(offset, into);
  }

  [[nodiscard]] const std::byte* do_map(std::uint64_t offset, std::uint64_t byte_size) const override {
    const std::optional<Bytes> mapped = source().find_mapped(offset, byte_size);
    if (!mapped) return nullptr;
    add_part(offset, *mapped);
    return mapped->data();
  }

  /// The first bytes from `position` on that no part covers, a chunk at most. Empty at the end.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> first_gap(std::uint64_t position) const {
    const std::lock_guard lock(mutex_);
    const auto next = parts_.upper_bound(position);
    if (next != parts_.begin()) position = std::max(position, std::prev(next)->second.end);
    return {position, std::min(position + chunk_bytes, next == parts_.end() ? size() : next->first)};
  }

  /// Takes in those of the bytes that have not been seen before.
  void add_part(std::uint64_t offset, Bytes bytes) const {
    const std::uint64_t limit = offset + bytes.size();
    for (std::uint64_t position = offset; !is_confirmed_ && position < limit;) {
      const auto [begin, gap_end] = first_gap(position);
      position = std::min(gap_end, limit);
      if (begin < position)
        join(begin, {position, algorithm_.compute(bytes.subspan(begin - offset, position - begin))});
    }
  }

  void join(std::uint64_t begin, Part part) const {
    const std::lock_guard lock(mutex_);
    const auto next = parts_.lower_bound(begin);
    const auto previous = next == parts_.begin() ? parts_.end() : std::prev(next);
    const bool has_next = next != parts_.end();
    const bool has_previous = previous != parts_.end();
    // Another thread may have been quicker. What it left out is read by confirm_reads().
    if ((has_next && next->first < part.end) || (has_previous && previous->second.end > begin)) return;
    const bool continues = has_previous && previous->second.end == begin;
    if (!continues && begin != 0 && parts_.size() >= most_parts) return;
    if (has_next && next->first == part.end) {
      part = {next->second.end, algorithm_.combine(part.crc, next->second.crc, next->second.end - next->first)};
      parts_.erase(next);
    }
    if (continues) {
      previous->second = {part.end, algorithm_.combine(previous->second.crc, part.crc, part.end - begin)};
    } else {
      parts_.emplace(begin, part);
    }
    if (parts_.contains(0) && parts_.at(0).end == size()) judge();
  }

  void judge() const {
    const std::uint32_t found = parts_.empty() ? algorithm_.compute({}) : parts_.begin()->second.crc;
    if (found != expected_) {
      in_file(label_, [&] {
        fail(ErrorCode::corrupt,
             "CRC checksum mismatch in {}: {:08x} instead of {:08x} (damaged on disk or in transfer?)", record_, found,
             expected_);
      });
    }
    is_confirmed_ = true;
  }

  CrcAlgorithm algorithm_;
  std::uint32_t expected_;
  std::string label_;
  std::string record_;
  mutable std::atomic<bool> is_confirmed_ = false;
  mutable std::mutex mutex_;
  /// By their first byte. Neighbours are always joined.
  mutable std::map<std::uint64_t, Part> parts_;
};

}  // namespace

StoragePtr checked_record(const StoragePtr& source, const CrcAlgorithm& algorithm, std::uint32_t expected,
                          std::string file_label, std::string record) {
  return std::make_shared<CheckedRecord>(source, algorithm, expected, std::move(file_label), std::move(record));
}

}  // namespace tensorctl
