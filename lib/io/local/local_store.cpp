// Adds folders, links and writing to the regular files of the embedded reader.
#include "io/local/local_store.h"

#include "core/fail.h"
#include "io/local/read/file_source.h"
#include "io/local/read/regular_files.h"
#include "io/local/write/local_transaction.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

/// These ask the disk only where the listing has not said it.
FileKind kind_of_entry(const fs::directory_entry& entry) {
  std::error_code ignored;
  if (entry.is_symlink(ignored)) return FileKind::link;
  if (entry.is_regular_file(ignored)) return FileKind::file;
  if (entry.is_directory(ignored)) return FileKind::folder;
  return entry.is_fifo(ignored) ? FileKind::pipe : FileKind::device;
}

class LocalStore final : public RegularFiles {
 public:
  explicit LocalStore(FileSystem& file_system) : file_system_(file_system) {}

  [[nodiscard]] StoragePtr open(const Key& key, const OpenOptions& options) const override {
    return open_file(key, options);
  }

  void list(const Key& folder, const Visit& visit) const override {
    std::error_code error;
    for (fs::directory_iterator entry(or_here(folder), error), end; !error && entry != end; entry.increment(error)) {
      if (!visit(entry->path().filename().string(), kind_of_entry(*entry))) return;
    }
    if (error) throw Error(ErrorCode::io, "cannot list the folder: " + error.message(), error.value());
  }

  [[nodiscard]] std::optional<Key> find_link_target(const Key& key) const override {
    std::error_code error;
    Key target = fs::read_symlink(key, error);
    return error ? std::nullopt : std::optional(std::move(target));
  }

  [[nodiscard]] Key real_key(const Key& key) const override {
    std::error_code error;
    Key real = fs::weakly_canonical(fs::absolute(or_here(key), error), error);
    return error ? key : real;
  }

  [[nodiscard]] std::unique_ptr<Transaction> begin(const TransactionOptions& options) const override {
    return std::make_unique<LocalTransaction>(options, file_system_);
  }

  [[nodiscard]] bool is_stream(const Key& key) const override {
    // These are links to whatever the descriptor is, and renaming over the link would never reach it.
    const std::string& name = key.native();
    if (name == standard_stream_path || name == "/dev/stdout" || name.starts_with("/dev/fd/")) return true;
    std::error_code ignored;
    const fs::file_type type = fs::status(key, ignored).type();
    return type == fs::file_type::fifo || type == fs::file_type::character;
  }

  [[nodiscard]] std::string advice_on_leftovers(const Key& key) const override {
    return advice_on_temporary_files(key);
  }

  void remove(const Key& key) const override { file_system_.remove(key); }

  void rename(const Key& from, const Key& to) const override {
    if (file_system_.rename(from, to, true) != 0) fail_with_errno(from.string(), "rename it");
  }

  void sync_folder(const Key& folder) const override {
    if (uninterrupted([&] { return file_system_.sync_folder(or_here(folder)); }) != 0)
      fail_with_errno(or_here(folder).string(), "sync the folder");
  }

 private:
  static Key or_here(const Key& key) { return key.empty() ? "." : key; }

  FileSystem& file_system_;
};

}  // namespace

StorePtr local_store(FileSystem& file_system) { return std::make_shared<LocalStore>(file_system); }

}  // namespace tensorctl
