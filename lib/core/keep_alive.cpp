// Drops the caches that were used least recently once the budget is spent.
#include "core/keep_alive.h"

#include <algorithm>
#include <utility>

namespace tensorctl {
namespace {

// A small value counts as this much, which keeps the list short enough to search.
constexpr std::uint64_t least_entry_bytes = 64 << 10;

}  // namespace

void KeepAlive::keep(const void* owner, std::shared_ptr<const void> value, std::uint64_t byte_size) {
  // Declared before the lock, so that the memory is freed outside it.
  std::list<Entry> dropped;
  const std::lock_guard lock(mutex_);
  const auto known =
      std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) { return entry.value == value; });
  if (known != entries_.end()) return entries_.splice(entries_.begin(), entries_, known);

  entries_.push_front({owner, std::move(value), std::max(byte_size, least_entry_bytes)});
  std::uint64_t total = entries_.front().byte_size;
  std::size_t of_owner = 1;
  for (auto next = std::next(entries_.begin()); next != entries_.end();) {
    const auto entry = next++;
    const bool is_one_too_many = entry->owner == owner && ++of_owner > most_for_owner_;
    if (!is_one_too_many) total += entry->byte_size;
    if (is_one_too_many || total > budget_bytes_) dropped.splice(dropped.end(), entries_, entry);
  }
}

void KeepAlive::forget(const void* owner) {
  std::list<Entry> dropped;
  const std::lock_guard lock(mutex_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    if (const auto entry = next++; entry->owner == owner) dropped.splice(dropped.end(), entries_, entry);
  }
}

}  // namespace tensorctl
