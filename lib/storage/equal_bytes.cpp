// Narrows the candidates down by hashes, and then compares them.
#include "storage/equal_bytes.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "codec/checksum.h"
#include "pipeline/scan.h"

namespace tensorctl::native {
namespace {

constexpr std::uint64_t head_bytes = 4096;

struct Candidate {
  std::uint64_t size = 0;
  std::uint64_t hash = 0;
  std::size_t position = 0;
  /// The first candidate with the same size and hash, and how many there are in all.
  std::size_t leader = 0;
  std::size_t lookalikes = 0;
};

/// Drops the candidates that are like no other. The rest stay in plan order, which is the order to read them in.
void keep_lookalikes(std::vector<Candidate>& candidates) {
  // Open addressing, since there may be millions. A slot holds the first candidate of its kind.
  std::vector<Candidate*> slots(std::bit_ceil(2 * candidates.size() + 1));
  std::vector<const Candidate*> leaders;
  leaders.reserve(candidates.size());
  for (Candidate& each : candidates) {
    std::size_t slot = (each.hash + each.size * 0x9E3779B97F4A7C15) >> 24U;
    for (slot &= slots.size() - 1;
         slots[slot] != nullptr && (slots[slot]->size != each.size || slots[slot]->hash != each.hash);) {
      slot = (slot + 1) & (slots.size() - 1);
    }
    each.lookalikes = 0;
    if (slots[slot] == nullptr) slots[slot] = &each;
    ++slots[slot]->lookalikes;
    leaders.push_back(slots[slot]);
  }
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    candidates[index].leader = leaders[index]->position;
    candidates[index].lookalikes = leaders[index]->lookalikes;
  }
  std::erase_if(candidates, [](const Candidate& each) { return each.lookalikes == 1; });
}

class EqualBytesFinder {
 public:
  EqualBytesFinder(StoragePlan& plan, unsigned threads) : plan_(plan), threads_(threads) {}

  void mark() {
    candidates_.reserve(plan_.storages.size());
    for (std::size_t position = 0; position < plan_.storages.size(); ++position) {
      candidates_.push_back({.size = bytes_at(position)->size(), .position = position});
    }
    keep_lookalikes(candidates_);
    hash([&](const Candidate& each) {
      return each.size <= head_bytes ? bytes_at(each.position) : slice_storage(bytes_at(each.position), 0, head_bytes);
    });
    // For just two, comparing them is no more work than hashing them.
    hash([&](const Candidate& each) {
      return each.size > head_bytes && each.lookalikes > 2 ? bytes_at(each.position) : nullptr;
    });
    compare_with_leaders();
  }

 private:
  [[nodiscard]] const StoragePtr& bytes_at(std::size_t position) const { return plan_.storages[position].bytes; }
  [[nodiscard]] std::string_view name_at(std::size_t position) const {
    return plan_.tensors[plan_.storages[position].users.front()].name;
  }

  template <class BytesToHash>
  void hash(const BytesToHash& bytes_to_hash) {
    std::vector<ScanItem> items;
    std::vector<Candidate*> hashed;
    items.reserve(candidates_.size());
    for (Candidate& candidate : candidates_) {
      StoragePtr bytes = bytes_to_hash(candidate);
      if (!bytes) continue;
      items.push_back({name_at(candidate.position), {std::move(bytes)}});
      hashed.push_back(&candidate);
    }
    if (items.empty()) return;
    scan(
        items, {.threads = threads_, .confirms_reads = false},
        [](const Piece& piece) { return checksum(piece.first, piece.index); },
        [&](const Piece& piece, std::uint64_t sum) { hashed[piece.item]->hash += sum; });
    keep_lookalikes(candidates_);
  }

  void compare_with_leaders() {
    std::erase_if(candidates_, [](const Candidate& each) { return each.leader == each.position; });
    std::vector<ScanItem> items;
    for (const Candidate& each : candidates_) {
      items.push_back({name_at(each.position), {bytes_at(each.position)}, {bytes_at(each.leader)}});
      plan_.storages[each.position].same_bytes_as = plan_.storages[each.leader].id;
    }
    if (items.empty()) return;
    scan(
        items, {.threads = threads_},
        [](const Piece& piece) {
          return std::memcmp(piece.first.data(), piece.second.data(), piece.first.size()) == 0;
        },
        [&](const Piece& piece, bool is_equal) {
          if (!is_equal) plan_.storages[candidates_[piece.item].position].same_bytes_as.reset();
        });
  }

  StoragePlan& plan_;
  unsigned threads_;
  std::vector<Candidate> candidates_;
};

}  // namespace

void mark_equal_bytes(StoragePlan& plan, unsigned threads) { EqualBytesFinder(plan, threads).mark(); }

}  // namespace tensorctl::native
