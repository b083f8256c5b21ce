// Stages files beside their targets, and renames and syncs them in a safe order.
#include "io/local/write/local_transaction.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <set>
#include <tuple>

#include "core/checked.h"
#include "io/file_set.h"
#include "io/local/local_store.h"
#include "os/file_stamp.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

/// How file systems and sandboxes say that they lack a call, or one of its flags.
bool means_not_offered(int number) { return number == EOPNOTSUPP || number == EPERM || number == ENOSYS; }

struct OpenTransactions {
  std::mutex mutex;
  std::set<LocalTransaction*> all;
};

OpenTransactions& open_transactions() {
  // Never destroyed, since a signal may come while the process exits.
  static auto* const open = new OpenTransactions;
  return *open;
}

}  // namespace

LocalTransaction::LocalTransaction(TransactionOptions options, FileSystem& file_system)
    : Transaction(options), store_(local_store(file_system)), file_system_(file_system) {
  const std::lock_guard lock(open_transactions().mutex);
  open_transactions().all.insert(this);
}

LocalTransaction::~LocalTransaction() {
  {
    const std::lock_guard lock(mutex_);
    remove_staged();
  }
  const std::lock_guard lock(open_transactions().mutex);
  open_transactions().all.erase(this);
}

void LocalTransaction::abandon_all() {
  // The locks are kept, so that no new file can appear before the process ends.
  open_transactions().mutex.lock();
  for (LocalTransaction* transaction : open_transactions().all) {
    transaction->mutex_.lock();
    transaction->remove_staged();
  }
}

void LocalTransaction::remove_preview() {
  if (std::error_code ignored; !preview_folder_.empty()) fs::remove_all(std::exchange(preview_folder_, {}), ignored);
}

void LocalTransaction::remove_staged() {
  remove_preview();
  if (keep_staged_) return;
  for (const Staged& file : files_) {
    if (file.has_name) file_system_.remove(file.temporary);
  }
  for (auto folder = new_folders_.rbegin(); folder != new_folders_.rend(); ++folder) file_system_.remove(*folder);
  keep_staged_ = true;
}

Sink& LocalTransaction::create(const fs::path& target) {
  finish_open_files();
  return stage(target);
}

std::vector<Sink*> LocalTransaction::create_several(std::span<const Key> targets) {
  finish_open_files();
  std::vector<Sink*> sinks;
  for (const Key& target : targets) sinks.push_back(&stage(target));
  return sinks;
}

Sink& LocalTransaction::stage(const fs::path& target) {
  if (options_.dry_run && !options_.overwrite) require_absent(at(target));
  if (options_.dry_run || store_->is_stream(target)) {
    const bool is_stdout = target == standard_stream_path && !options_.dry_run;
    const std::string label = is_stdout ? "<stdout>" : target.string();
    Descriptor stream(is_stdout ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : uninterrupted([&] {
      return ::open(options_.dry_run ? "/dev/null" : target.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
    }));
    if (!stream.is_open()) fail_with_errno(label, "open");
    auto sink = std::make_unique<FileSink>(file_system_, std::move(stream), label, FileSink::Kind::stream);
    const std::lock_guard lock(mutex_);
    return *files_.emplace_back(Staged{.target = target, .sink = std::move(sink)}).sink;
  }

  struct stat old {};
  const bool replaces = ::stat(target.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    in_file(target.string(), [] { fail(ErrorCode::invalid_argument, "the output is a folder or device, not a file"); });
  }
  if (!options_.overwrite) require_absent(at(target));

  const std::lock_guard lock(mutex_);
  Staged staged{.target = target, .temporary = claim_beside(target).temporary_for(target)};
  if (replaces) staged.old = old;
  Descriptor file(can_link_ ? uninterrupted([&] { return file_system_.create_unnamed(folder_of(target)); }) : -1);
  if (!file.is_open()) file = create_named(staged);
  pass_on_access(staged, file);
  staged.sink = sink_for(staged, std::move(file));
  return *files_.emplace_back(std::move(staged)).sink;
}

Descriptor LocalTransaction::create_named(Staged& file) {
  Descriptor named(uninterrupted([&] { return file_system_.create(file.temporary); }));
  if (!named.is_open())
    fail_with_errno(file.target.string(), "create a file in " + quote(folder_of(file.target).string()));
  file.has_name = true;
  return named;
}

std::unique_ptr<FileSink> LocalTransaction::sink_for(const Staged& file, Descriptor descriptor) const {
  return std::make_unique<FileSink>(file_system_, std::move(descriptor), file.target.string(),
                                    options_.sync ? FileSink::Kind::durable_file : FileSink::Kind::file);
}

// File systems without modes refuse these calls, and then there is no mode to keep.
void LocalTransaction::pass_on_access(const Staged& file, const Descriptor& descriptor) const {
  if (file.old) {
    if (options_.keeps_owner_and_time && ::fchown(descriptor.get(), file.old->st_uid, file.old->st_gid) != 0)
      std::ignore = ::fchown(descriptor.get(), static_cast<uid_t>(-1), file.old->st_gid);
    ::fchmod(descriptor.get(), file.old->st_mode & 0777);
  } else if (struct stat fresh{}; withheld_access_ != 0 && ::fstat(descriptor.get(), &fresh) == 0) {
    ::fchmod(descriptor.get(), fresh.st_mode & 0777 & ~withheld_access_);
  }
}

void LocalTransaction::remove_on_commit(const fs::path& stale) {
  stale_.push_back(stale);
  if (struct stat old{}; ::stat(stale.c_str(), &old) == 0) withheld_access_ |= ~old.st_mode & (S_IRWXG | S_IRWXO);
}

Sink& LocalTransaction::restart_entry() {
  const Key target = files_.back().target;
  {
    const std::lock_guard lock(mutex_);
    if (files_.back().has_name) file_system_.remove(files_.back().temporary);
    files_.pop_back();
  }
  return create(target);
}

bool LocalTransaction::finish_entry() {
  if (files_.empty()) return false;
  finish_open_files();
  return options_.dry_run ? !is_stream(entry()) : !files_.back().temporary.empty();
}

void LocalTransaction::take_turns(std::vector<fs::path> folders) {
  turns_.clear();
  if (options_.dry_run) return;
  folders.push_back(folder_of(files_.back().target));
  for (const fs::path& folder : folders) {
    if (const std::optional<FileId> id = at(folder).find_id()) turns_.try_emplace(*id, folder.empty() ? "." : folder);
  }
  // Every writer takes them in the same order, so no two wait for each other.
  for (auto& [id, claim] : turns_) claim.take_turn();
}

bool LocalTransaction::has_turn(const fs::path& folder) const {
  const std::optional<FileId> id = at(folder).find_id();
  return options_.dry_run || !id || turns_.contains(*id);
}

void LocalTransaction::create_folder(const fs::path& folder) {
  if (std::error_code ignored; options_.dry_run || folder.empty() || fs::is_directory(folder, ignored)) return;
  const std::lock_guard lock(mutex_);
  if (file_system_.create_folder(folder) != 0) fail_with_errno(folder.string(), "create the folder");
  new_folders_.push_back(folder.has_filename() ? folder : folder.parent_path());
}

std::optional<Location> LocalTransaction::preview() {
  if (files_.empty() || files_.back().temporary.empty() || options_.dry_run) return std::nullopt;
  Staged& entry = files_.back();
  finish_open_files();
  if (files_.size() == 1) return at(entry.temporary);

  // The files of a set refer to each other by name, so they are linked under their final names in a hidden folder.
  const std::lock_guard lock(mutex_);
  remove_preview();
  preview_folder_ = claim_beside(entry.target).temporary_for(entry.target);
  for (const Staged& file : files_) {
    const fs::path relative = fs::absolute(file.target).lexically_relative(fs::absolute(entry.target).parent_path());
    if (relative.empty() || *relative.begin() == "..") continue;
    const fs::path link = preview_folder_ / relative;
    std::error_code error;
    fs::create_directories(link.parent_path(), error);
    if (!error) fs::create_hard_link(file.temporary, link, error);
    if (error) fs::create_symlink(fs::absolute(file.temporary), link, error);
    if (error) return std::nullopt;
  }
  return at(preview_folder_ / entry.target.filename());
}

void LocalTransaction::commit() {
  if (files_.empty()) return;
  Staged& entry = files_.back();
  finish_open_files();
  if (options_.dry_run) return;
  // Before the mutex, so that a signal is served while we wait.
  if (turns_.empty() && !entry.temporary.empty() && (is_set() || stale_.size() > 1)) take_turns({});
  const std::lock_guard lock(mutex_);
  remove_preview();
  is_set() ? replace_set() : replace_one();
  keep_staged_ = true;
  turns_.clear();
  sync_folders();
  // Only now, since after a crash they may have been the one whole copy.
  remove_leftovers();
  claims_.clear();
}

void LocalTransaction::replace_set() {
  Staged& entry = files_.back();
  // The staged names must be on disk before the old set stops being whole.
  if (options_.overwrite || !stale_.empty()) sync_folders();
  if (options_.overwrite) remove_old(entry.target);
  // And the entry must be gone for good before any of its parts.
  if (keep_staged_) sync_folders();
  for (const fs::path& stale : stale_) remove_old(stale);
  if (keep_staged_ && !stale_.empty()) sync_folders();
  for (Staged& part : std::span(files_).first(files_.size() - 1)) put_in_place(part);
  sync_folders();
  put_in_place(entry);
}

void LocalTransaction::replace_one() {
  put_in_place(files_.back());
  // The folder may list the target in another letter case.
  FileSet written;
  if (!stale_.empty()) written.add(entry());
  const Key& target = files_.back().target;
  std::erase_if(stale_, [&](const fs::path& stale) { return stale == target || written.contains(at(stale)); });
  // Or a power cut could keep the removals and lose the rename.
  if (!stale_.empty()) sync_folders();
  for (const fs::path& stale : stale_) remove_old(stale);
}

void LocalTransaction::remove_leftovers() {
  std::map<std::string, std::vector<std::string>> names_in_folder;
  for (const Staged& file : files_) {
    if (!file.temporary.empty()) names_in_folder[folder_of(file.target)].push_back(file.target.filename());
  }
  for (const auto& [folder, names] : names_in_folder) {
    for (const fs::path& leftover : claims_.at(folder).find_leftovers(names)) {
      std::error_code ignored;
      fs::remove_all(leftover, ignored);
    }
  }
}

FolderClaim& LocalTransaction::claim_beside(const fs::path& target) {
  return claims_.try_emplace(folder_of(target), folder_of(target)).first->second;
}

std::vector<Key> LocalTransaction::targets() const {
  std::vector<Key> all;
  all.reserve(files_.size());
  for (const Staged& file : files_) all.push_back(file.target);
  return all;
}

std::uint64_t LocalTransaction::bytes_written() const {
  std::uint64_t total = 0;
  for (const Staged& file : files_) total += file.sink->size();
  return total;
}

void LocalTransaction::finish_open_files() {
  auto first = files_.end();
  while (first != files_.begin() && std::prev(first)->sink->is_open()) --first;
  for (; first != files_.end(); ++first) finish(*first);
}

void LocalTransaction::finish(Staged& file) {
  file.sink->flush();
  if (!file.temporary.empty() && !file.has_name) give_name(file);
  if (options_.keeps_owner_and_time && file.old) {
    const FileStamp stamp(*file.old);
    const std::array<timespec, 2> times = {timespec{0, UTIME_OMIT}, timespec{stamp.seconds, stamp.nanoseconds}};
    ::futimens(file.sink->descriptor(), times.data());
  }
  file.sink->close();
}

void LocalTransaction::give_name(Staged& file) {
  const std::lock_guard lock(mutex_);
  if (uninterrupted([&] { return file_system_.give_name(file.sink->descriptor(), file.temporary); }) == 0) {
    file.has_name = true;
    return;
  }
  if (!means_not_offered(errno) && errno != EXDEV) fail_with_errno(file.target.string(), "name the temporary file");
  can_link_ = false;
  Descriptor named = create_named(file);
  pass_on_access(file, named);
  // The writer may have narrowed it since. A file system that has no modes refuses, which is no loss.
  if (struct stat unnamed{}; ::fstat(file.sink->descriptor(), &unnamed) == 0 && (unnamed.st_mode & 077U) == 0)
    ::fchmod(named.get(), unnamed.st_mode & 0777U);
  std::unique_ptr<FileSink> copy = sink_for(file, std::move(named));
  copy->copy_from(file.sink->descriptor());
  copy->flush();
  file.sink = std::move(copy);
}

void LocalTransaction::put_in_place(Staged& file) {
  if (file.temporary.empty()) return;
  const auto rename = [&](bool replace) {
    return uninterrupted([&] { return file_system_.rename(file.temporary, file.target, replace); }) == 0;
  };
  bool is_done = rename(options_.overwrite);
  if (!is_done && !options_.overwrite && means_not_offered(errno)) {
    require_absent(at(file.target));
    is_done = rename(true);
  }
  if (!is_done && errno == EBUSY && file.old && !is_set()) return write_over_mount(file);
  if (!is_done) {
    if (errno == EEXIST) fail_exists(at(file.target));
    fail_with_errno(file.target.string(), keep_staged_
                                              ? "rename the new file, which is kept as " + quote(file.temporary)
                                              : "put the new file in place");
  }
  file.has_name = false;
}

// A file that is mounted by itself, as containers do, cannot be renamed over. The staged file is the whole copy until
// the target is one again.
void LocalTransaction::write_over_mount(Staged& file) {
  const Descriptor staged(uninterrupted([&] { return ::open(file.temporary.c_str(), O_RDONLY | O_CLOEXEC); }));
  if (!staged.is_open()) fail_with_errno(file.target.string(), "read the temporary file");
  Descriptor target(uninterrupted([&] { return file_system_.open_existing(file.target); }));
  if (!target.is_open()) fail_with_errno(file.target.string(), "write to the mounted file");
  sync_folders();
  keep_staged_ = true;
  try {
    // Emptied first, so that a crash leaves a file that is cut off, and not a mix of old and new.
    if (uninterrupted([&] { return ::ftruncate(target.get(), 0); }) != 0) fail_with_errno("", "empty it");
    const std::unique_ptr<FileSink> sink = sink_for(file, std::move(target));
    sink->copy_from(staged.get());
    sink->flush();
    sink->close();
  } catch (const Error& error) {
    in_file(file.target.string(),
            [&] { fail(error.code(), "{}; the new file is kept as {}", error.detail(), quote(file.temporary)); });
  }
  file_system_.remove(file.temporary);
  file.has_name = false;
}

void LocalTransaction::remove_old(const fs::path& path) {
  if (uninterrupted([&] { return file_system_.remove(path); }) == 0) {
    // The old set is no longer whole, so the staged files must outlive a failure.
    keep_staged_ = true;
  } else if (errno != ENOENT) {
    fail_with_errno(path.string(), "remove the old file");
  }
}

void LocalTransaction::sync_folders() {
  if (!options_.sync) return;
  std::set<std::string> folders;
  for (const Staged& file : files_) {
    if (!file.temporary.empty()) folders.insert(folder_of(file.target));
  }
  for (const fs::path& folder : new_folders_) folders.insert(folder_of(folder));
  for (const std::string& folder : folders) {
    if (uninterrupted([&] { return file_system_.sync_folder(folder); }) != 0)
      fail_with_errno(folder, "sync the folder");
  }
}

}  // namespace tensorctl
