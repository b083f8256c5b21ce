// Answers from earlier replies and listings where it can.
#include "io/remote/remote_store.h"

#include "core/fail.h"
#include "io/read_hints.h"
#include "io/remote/remote_file.h"

namespace tensorctl::remote {
namespace {

// The first bytes of files that were examined and are not open yet.
constexpr std::uint64_t most_remembered_head_bytes = 64 << 20;
constexpr std::size_t most_listed_names = 2'000'000;

std::atomic<std::uint64_t> writes_of_process = 0;

}  // namespace

std::string RemoteStore::name_of(const Key& key) {
  std::string name = ("/" / key).lexically_normal().relative_path().string();
  if (name.ends_with('/')) name.pop_back();
  return name;
}

bool RemoteStore::is_plain_step(std::string_view step) {
  return !step.empty() && step != "." && step != ".." &&
         step.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos;
}

void RemoteStore::forget_everything() { ++writes_of_process; }

RemoteStore::Memory& RemoteStore::memory() const {
  if (const std::uint64_t now = writes_of_process; memory_.generation != now) memory_ = {.generation = now};
  return memory_;
}

std::optional<Entry> RemoteStore::recall(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const Memory& known = memory();
  if (const auto entry = known.entries.find(name); entry != known.entries.end()) return entry->second;
  if (const auto own = known.listings.find(name); own != known.listings.end() && !own->second->empty())
    return Entry{.kind = FileKind::folder};
  for (Key step = name; !step.empty(); step = step.parent_path()) {
    const auto listing = known.listings.find(step.parent_path().string());
    if (listing == known.listings.end()) continue;
    const auto entry = listing->second->find(step.filename().string());
    if (entry == listing->second->end()) return Entry();
    return step == name ? std::optional(entry->second) : std::nullopt;
  }
  return std::nullopt;
}

Entry RemoteStore::look_up(const std::string& name) const { return probe_file(*this, name); }

Entry RemoteStore::examine(const std::string& name, bool is_meant_as_folder) const {
  Entry entry = is_meant_as_folder ? Entry() : look_up(name);
  if (entry.kind == FileKind::file) return entry;
  if (!can_list()) return is_meant_as_folder ? Entry{.kind = FileKind::folder} : entry;
  try {
    bool has_entries = name.empty();
    std::size_t seen = 0;
    // A small folder is listed whole, since that is what is asked next.
    constexpr std::size_t small_folder = 1000;
    visit_listing(name, [&](const std::string& /*name*/, FileKind /*kind*/) {
      has_entries = true;
      return ++seen < small_folder;
    });
    if (has_entries) return {.kind = FileKind::folder};
  } catch (const Error& error) {
    if (is_network_error(error)) throw;
    if (!entry.problem)
      return {.kind = error.code() == ErrorCode::not_found ? FileKind::missing : FileKind::unknown, .problem = error};
  }
  return entry;
}

Entry RemoteStore::entry_of(const Key& key) const {
  const std::string name = name_of(key);
  if (std::optional<Entry> known = recall(name)) return std::move(*known);
  const bool is_meant_as_folder = name.empty() || !key.has_filename();
  Entry entry = in_file(prefix() + name, [&] { return examine(name, is_meant_as_folder); });
  // Nobody has asked whether a file has that name.
  if (is_meant_as_folder && !name.empty() && !entry.problem) return entry;
  const std::lock_guard lock(mutex_);
  Memory& known = memory();
  // Of two threads that asked at once, both get the first version.
  const auto [kept, is_new] = known.entries.try_emplace(name, entry);
  if (!is_new) return kept->second;
  if (entry.head && entry.head->size() < entry.byte_size &&
      (known.head_bytes += entry.head->size()) > most_remembered_head_bytes) {
    kept->second.head = nullptr;
  }
  return entry;
}

FileStatus RemoteStore::status_of(const std::string& name, const Entry& entry) const {
  if (entry.kind != FileKind::file && entry.kind != FileKind::folder) return {.kind = entry.kind};
  const std::hash<std::string> hash;
  FileStatus status{entry.kind, {hash(identity()), hash(name)}, entry.byte_size};
  // The reply for an empty file says nothing else.
  if (entry.byte_size == 0) return status;
  status.time_written.first = entry.seconds_written;
  status.version = static_cast<std::uint32_t>(hash(entry.etag));
  return status;
}

FileStatus RemoteStore::stat(const Key& key, bool /*follows_links*/) const {
  return status_of(name_of(key), entry_of(key));
}

FileStatus RemoteStore::stat_afresh(const Key& key) const {
  const std::string name = name_of(key);
  const Entry known = entry_of(key);
  // A digest belongs to a commit, which never changes.
  if (known.kind == FileKind::folder || !known.digest.empty()) return status_of(name, known);
  return status_of(name, in_file(prefix() + name, [&] { return look_up(name); }));
}

StoragePtr RemoteStore::open_entry(const std::string& name, const Entry& entry) const {
  return std::make_shared<RemoteFile>(shared_from_this(), name, entry);
}

StoragePtr RemoteStore::open(const Key& key, const OpenOptions& /*options*/) const {
  const std::string name = name_of(key);
  const Entry entry = entry_of(key);
  return in_file(prefix() + name, [&] {
    if (entry.problem) throw Error(*entry.problem);
    if (entry.kind == FileKind::folder) fail(ErrorCode::io, "this is a folder, not a file");
    if (entry.kind != FileKind::file) throw Error(ErrorCode::not_found, "there is no such file or folder", ENOENT);
    if (entry.head && entry.head->size() == entry.byte_size) return entry.head;
    const std::lock_guard lock(mutex_);
    std::weak_ptr<const Storage>& shared = memory().open_files[name];
    StoragePtr file = shared.lock();
    if (!file) shared = file = open_entry(name, entry);
    if (const auto kept = memory_.entries.find(name); kept != memory_.entries.end()) kept->second.head = nullptr;
    return file;
  });
}

void RemoteStore::visit_listing(const std::string& folder, const Visit& visit) const {
  const auto visit_all = [&](const Listing& listing) {
    return std::all_of(listing.begin(), listing.end(),
                       [&](const auto& entry) { return visit(entry.first, entry.second.kind); });
  };
  std::unique_lock lock(mutex_);
  const std::uint64_t generation = memory().generation;
  const auto found = memory_.listings.find(folder);
  const std::shared_ptr<const Listing> known = found == memory_.listings.end() ? nullptr : found->second;
  lock.unlock();
  if (known) return static_cast<void>(visit_all(*known));

  Listing whole;
  bool is_whole = true;
  read_listing(folder, [&](Listing page) {
    std::erase_if(page, [&](const auto& entry) { return !is_plain_step(entry.first) || whole.contains(entry.first); });
    is_whole = visit_all(page);
    whole.merge(page);
    if (whole.size() > most_listed_names)
      fail(ErrorCode::limit, "the folder has more than {} entries", most_listed_names);
    return is_whole;
  });
  lock.lock();
  if (is_whole && memory().generation == generation)
    memory_.listings.try_emplace(folder, std::make_shared<const Listing>(std::move(whole)));
}

void RemoteStore::list(const Key& folder, const Visit& visit) const { visit_listing(name_of(folder), visit); }

}  // namespace tensorctl::remote
