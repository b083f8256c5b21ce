// Keeps files in a sorted map, from which the folders follow.
#include "io/memory/memory_store.h"

#include "core/fail.h"
#include "core/storages.h"
#include "io/memory/memory_transaction.h"

namespace tensorctl {
namespace {

std::string fresh_prefix() {
  static std::atomic<std::uint64_t> stores = 0;
  return text("memory{}://", ++stores);
}

/// It cannot be mapped, so that every read is seen.
class CountedStorage final : public DerivedStorage {
 public:
  CountedStorage(const StoragePtr& bytes, std::shared_ptr<MemoryStore::Counts> counts)
      : DerivedStorage(bytes, bytes->size()), counts_(std::move(counts)) {}

  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    counts_->bytes_announced += byte_size;
    source().will_read(offset, byte_size);
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override {
    ++counts_->requests;
    counts_->bytes_read += into.size();
    source().read(offset, into);
  }

  std::shared_ptr<MemoryStore::Counts> counts_;
};

}  // namespace

MemoryStore::MemoryStore() : Store(fresh_prefix()) {}

std::string MemoryStore::plain(const Key& key) {
  std::string name = ("/" / key).lexically_normal().relative_path().string();
  if (name.ends_with('/')) name.pop_back();
  return name;
}

Key MemoryStore::real_key(const Key& key) const { return "/" + plain(key); }

void MemoryStore::put(const Key& key, StoragePtr bytes) const {
  const std::lock_guard lock(mutex_);
  entries_[plain(key)] = {.bytes = std::move(bytes), .version = ++last_version_};
}

void MemoryStore::mount(const Key& key, Location target) const {
  const std::lock_guard lock(mutex_);
  entries_.try_emplace(plain(key), Entry{.mounted = std::move(target)});
}

std::optional<Location> MemoryStore::find_mounted(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  for (std::size_t end = name.size(); end != std::string::npos && end != 0; end = name.rfind('/', end - 1)) {
    const auto entry = entries_.find(name.substr(0, end));
    if (entry == entries_.end() || entry->second.bytes) continue;
    return end == name.size() ? entry->second.mounted : entry->second.mounted / name.substr(end + 1);
  }
  return std::nullopt;
}

FileStatus MemoryStore::stat(const Key& key, bool /*follows_links*/) const {
  ++counts_->requests;
  const std::string name = plain(key);
  if (const std::optional<Location> mounted = find_mounted(name)) return mounted->stat();
  const FileId id{std::hash<std::string>()(prefix()), std::hash<std::string>()(name)};
  const std::lock_guard lock(mutex_);
  if (const auto file = entries_.find(name); file != entries_.end())
    return {FileKind::file, id, file->second.bytes->size(), {file->second.version, 0}};
  const auto first_inside = entries_.lower_bound(name + "/");
  const bool is_folder =
      name.empty() || (first_inside != entries_.end() && first_inside->first.starts_with(name + "/"));
  return is_folder ? FileStatus{FileKind::folder, id} : FileStatus();
}

StoragePtr MemoryStore::open(const Key& key, const OpenOptions& options) const {
  ++counts_->requests;
  const std::string name = plain(key);
  if (const std::optional<Location> mounted = find_mounted(name)) {
    // Opening a pipe could wait for ever.
    if (mounted->is_file()) return mounted->open(options);
  }
  const std::lock_guard lock(mutex_);
  const auto file = entries_.find(name);
  if (file == entries_.end() || !file->second.bytes)
    in_file(at(key).label(), [] { fail(ErrorCode::not_found, "there is no such file"); });
  return std::make_shared<CountedStorage>(file->second.bytes, counts_);
}

void MemoryStore::list(const Key& folder, const Visit& visit) const {
  ++counts_->requests;
  const std::string name = plain(folder);
  if (const std::optional<Location> mounted = find_mounted(name)) return mounted->store()->list(mounted->key(), visit);
  const std::string start = name.empty() ? "" : name + "/";
  std::map<std::string, FileKind> found;
  {
    const std::lock_guard lock(mutex_);
    for (auto next = entries_.lower_bound(start); next != entries_.end() && next->first.starts_with(start); ++next) {
      const std::size_t end = next->first.find('/', start.size());
      const FileKind own_kind = next->second.bytes ? FileKind::file : FileKind::link;
      found.emplace(next->first.substr(start.size(), end - start.size()),
                    end == std::string::npos ? own_kind : FileKind::folder);
    }
  }
  for (const auto& [child, kind] : found) {
    if (!visit(child, kind)) return;
  }
}

std::unique_ptr<Transaction> MemoryStore::begin(const TransactionOptions& options) const {
  return std::make_unique<MemoryTransaction>(shared_from_this(), options);
}

void MemoryStore::remove(const Key& key) const {
  const std::lock_guard lock(mutex_);
  entries_.erase(plain(key));
}

void MemoryStore::rename(const Key& from, const Key& to) const {
  const std::lock_guard lock(mutex_);
  auto entry = entries_.extract(plain(from));
  if (entry.empty()) in_file(at(from).label(), [] { fail(ErrorCode::not_found, "there is no such file"); });
  entries_[plain(to)] = std::move(entry.mapped());
}

}  // namespace tensorctl
