// Gathers each file in a string until the commit.
#include "io/memory/memory_transaction.h"

namespace tensorctl {

Sink& MemoryTransaction::create(const Key& target) {
  if (!options_.overwrite) require_absent(at(target));
  Staged& file = files_.emplace_back();
  file.target = target;
  return file;
}

Sink& MemoryTransaction::restart_entry() {
  // A preview may still be read from the old content.
  files_.back().content = std::make_shared<std::vector<std::byte>>();
  return files_.back();
}

void MemoryTransaction::apply_to(const MemoryStore& store) const {
  for (const Key& stale : stale_) store.remove(stale);
  for (const Staged& file : files_) store.put(file.target, borrow_storage(*file.content, file.content));
}

std::optional<Location> MemoryTransaction::preview() {
  if (files_.empty() || options_.dry_run) return std::nullopt;
  const auto copy = std::make_shared<MemoryStore>();
  {
    const std::lock_guard lock(store_->mutex_);
    copy->entries_ = store_->entries_;
  }
  apply_to(*copy);
  return copy->at(files_.back().target);
}

void MemoryTransaction::commit() {
  if (options_.dry_run) return;
  const std::lock_guard lock(store_->mutex_);
  for (const Staged& file : files_) {
    if (!options_.overwrite) require_absent(at(file.target));
  }
  apply_to(*store_);
}

std::vector<Key> MemoryTransaction::targets() const {
  std::vector<Key> all;
  for (const Staged& file : files_) all.push_back(file.target);
  return all;
}

std::uint64_t MemoryTransaction::bytes_written() const {
  std::uint64_t total = 0;
  for (const Staged& file : files_) total += file.content->size();
  return total;
}

}  // namespace tensorctl
