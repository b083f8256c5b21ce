// Orders a commit so that every moment of it leaves the old set, the new set, or one that does not open.
#include "io/s3/s3_transaction.h"

#include <algorithm>
#include <set>

#include "core/checked.h"
#include "core/fail.h"
#include "core/storages.h"
#include "io/http/digests.h"
#include "io/http/per_process.h"
#include "io/memory/memory_store.h"
#include "io/read_hints.h"

namespace tensorctl::s3 {
namespace {

// For all the small files that wait in memory.
constexpr std::uint64_t most_waiting_bytes = 32 << 20;

struct OpenUploads {
  std::mutex mutex;
  std::set<S3Transaction*> transactions;
};

}  // namespace

void S3Transaction::Staged::write(Bytes bytes) {
  if (upload != nullptr) upload->write(bytes);
  byte_size += bytes.size();
}

void S3Transaction::Staged::reserve(std::uint64_t more_bytes) {
  if (upload != nullptr) upload->reserve(more_bytes);
}

S3Transaction::S3Transaction(std::shared_ptr<const S3Store> store, TransactionOptions options)
    : Transaction(options), store_(std::move(store)), sender_(store_->session().settings().connections) {
  auto& open = http::per_process<OpenUploads>();
  const std::lock_guard lock(open.mutex);
  open.transactions.insert(this);
}

S3Transaction::~S3Transaction() {
  auto& open = http::per_process<OpenUploads>();
  std::unique_lock lock(open.mutex);
  // The child of a fork leaves its parent's uploads alone.
  if (!open.transactions.contains(this)) return;
  lock.unlock();
  {
    const std::lock_guard guard(guard_);
    clean_up();
  }
  lock.lock();
  open.transactions.erase(this);
}

void S3Transaction::abandon_all() {
  // The locks are kept, so that no new upload can begin before the process ends.
  auto& open = http::per_process<OpenUploads>();
  open.mutex.lock();
  for (S3Transaction* transaction : open.transactions) {
    transaction->sender_.cancel();
    transaction->guard_.lock();
    transaction->clean_up();
  }
}

void S3Transaction::clean_up() noexcept {
  sender_.cancel();
  try {
    for_each_at_once(at({}), uploads_.size(), [&](std::size_t index) { uploads_[index].abort(); });
    for_each_at_once(at({}), leftovers_.size(), [&](std::size_t index) {
      if (leftovers_[index]->may_be_published()) store_->tidy_up(leftovers_[index]->name(), {});
    });
  } catch (const std::exception&) {
    // The failure that led here is the one to report.
  }
  leftovers_.clear();
}

Upload& S3Transaction::new_upload(std::string name) {
  const std::lock_guard lock(guard_);
  return uploads_.emplace_back(store_, std::move(name), sender_, guard_);
}

void S3Transaction::begin(Staged& file) {
  file.byte_size = 0;
  file.has_ended = false;
  if (options_.dry_run) return;
  const Key temporary = Key(file.name).replace_filename(text(".{}{}", http::random_name(), temporary_ending));
  file.upload = &new_upload(options_.will_preview ? temporary.string() : file.name);
}

Sink& S3Transaction::create(const Key& target) {
  finish_entry();
  const Location place = at(target);
  if (!target.has_filename() || S3Store::name_of(target).empty())
    in_file(place.label(), [] { fail(ErrorCode::invalid_argument, "this is a folder, and the output needs a name"); });
  if (options_.dry_run && files_.empty()) store_->require_bucket();
  // One listing answers for all the files of a set.
  if (files_.size() == 1) static_cast<void>(at(target.parent_path() / "").stat());
  if (!options_.overwrite) require_absent(place);
  Staged& file = files_.emplace_back();
  file.target = target;
  file.name = S3Store::name_of(target);
  begin(file);
  return file;
}

Sink& S3Transaction::restart_entry() {
  // The old upload stays until the end, since a preview may still be read from it.
  begin(files_.back());
  return files_.back();
}

bool S3Transaction::finish_entry() {
  if (files_.empty()) return false;
  Staged& file = files_.back();
  if (std::exchange(file.has_ended, true) || file.upload == nullptr) return true;
  file.upload->end(most_waiting_bytes - kept_bytes_);
  if (file.upload->kept()) kept_bytes_ += file.byte_size;
  return true;
}

void S3Transaction::publish_temporary(const Staged& file) {
  const std::lock_guard lock(guard_);
  if (file.upload->may_be_published()) return;
  leftovers_.push_back(file.upload);
  file.upload->publish(true);
  S3Store::forget_everything();
}

std::optional<Location> S3Transaction::preview() {
  if (!finish_entry() || options_.dry_run) return std::nullopt;
  const auto is_kept = [](const Staged& file) { return file.upload->kept() != nullptr; };
  if (!options_.will_preview && !std::all_of(files_.begin(), files_.end(), is_kept)) return std::nullopt;
  sender_.finish();
  const auto view = std::make_shared<MemoryStore>();
  for (const Staged& file : files_) {
    if (!is_kept(file)) publish_temporary(file);
  }
  for_each_at_once(at({}), files_.size(), [&](std::size_t index) {
    const Staged& file = files_[index];
    view->put(file.name, is_kept(file) ? file.upload->kept() : at(file.upload->name()).open());
  });
  return view->at(files_.back().name);
}

void S3Transaction::aim_at_target(Staged& file) {
  if (file.upload->name() == file.name) return;
  Upload& real = new_upload(file.name);
  if (const StoragePtr& kept = file.upload->kept()) {
    real.write(as_bytes(read_string(*kept, 0, kept->size())));
    real.end(UINT64_MAX);
  } else {
    publish_temporary(file);
    real.copy_from(file.upload->name(), file.byte_size);
  }
  file.upload = &real;
}

void S3Transaction::commit() {
  finish_entry();
  if (options_.dry_run) return;
  sender_.finish();
  for (Staged& file : files_) aim_at_target(file);
  sender_.finish();
  const std::lock_guard lock(guard_);
  try {
    replace_old_set();
  } catch (...) {
    S3Store::forget_everything();
    throw;
  }
  S3Store::forget_everything();
  clean_up();
}

void S3Transaction::replace_old_set() {
  // Some stores ignore the condition on an upload, so the look comes as late as it can.
  std::vector<FileKind> before(files_.size(), FileKind::unknown);
  if (!options_.overwrite || is_set()) {
    for_each_at_once(at({}), files_.size(), [&](std::size_t index) {
      before[index] = store_->kind_now(files_[index].name);
      if (!options_.overwrite && before[index] == FileKind::file) fail_exists(at(files_[index].target));
    });
  }
  std::vector<std::string> stale;
  for (const Key& key : stale_) {
    const std::string name = S3Store::name_of(key);
    if (std::none_of(files_.begin(), files_.end(), [&](const Staged& file) { return file.name == name; }))
      stale.push_back(name);
  }
  // An old index is the first of them, and goes before its shards.
  const auto remove_stale = [&] {
    if (!stale.empty()) store_->erase(stale.front());
    for_each_at_once(at({}), stale.size(), [&](std::size_t index) {
      if (index != 0) store_->erase(stale[index]);
    });
    stale.clear();
  };
  if (files_.empty()) return remove_stale();

  const std::size_t parts = files_.size() - 1;
  const bool touches_old_parts = options_.overwrite && std::any_of(before.begin(), before.end() - 1, [](FileKind kind) {
                                   return kind != FileKind::missing;
                                 });
  if (touches_old_parts) {
    store_->erase(files_.back().name);
    remove_stale();
  }
  try {
    for_each_at_once(at({}), parts, [&](std::size_t index) { files_[index].upload->publish(options_.overwrite); });
    files_.back().upload->publish(options_.overwrite);
  } catch (const Error&) {
    // An entry that may have arrived needs its parts.
    for (std::size_t index = 0; index < parts && !files_.back().upload->may_be_published(); ++index) {
      if (before[index] == FileKind::missing) leftovers_.push_back(files_[index].upload);
    }
    throw;
  }
  remove_stale();
}

std::vector<Key> S3Transaction::targets() const {
  std::vector<Key> all;
  for (const Staged& file : files_) all.push_back(file.target);
  return all;
}

std::uint64_t S3Transaction::bytes_written() const {
  std::uint64_t total = 0;
  for (const Staged& file : files_) total += file.byte_size;
  return total;
}

}  // namespace tensorctl::s3
