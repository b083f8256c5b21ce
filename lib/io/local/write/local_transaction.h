#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/file_set.h"
#include "io/local/write/file_sink.h"
#include "io/local/write/folder_claim.h"

namespace tensorctl {

struct TransactionOptions {
  bool overwrite = false;
  bool sync = true;
  /// Count the bytes, and touch nothing on disk.
  bool dry_run = false;
  /// A new file takes the owner and the modification time of the one that it replaces.
  bool keeps_owner_and_time = false;
};

/// Writes files beside their targets and puts them in place together. Without commit() nothing is left behind.
///
/// One file is replaced atomically. In a set, the file created last is the entry that readers open: it is removed
/// first and put back last, so a crash may leave a set that does not open, but never a mix of old and new.
/// A commit also removes what killed writers left of the same targets. Checkpoints are committed through
/// native::SafeCommit, which looks after the files that need the old ones.
class Transaction {
 public:
  explicit Transaction(TransactionOptions options, FileSystem& file_system = real_file_system());
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  /// Starts a file and ends the one before. "-", a pipe or a device is written directly, with no atomicity.
  /// Throws Error: exists, not_found, io.
  Sink& create(const std::filesystem::path& target);
  /// Makes a folder unless it exists. It is removed again without a commit.
  void create_folder(const std::filesystem::path& folder);
  /// A file of the old set. One that is not replaced is removed.
  /// New files are no more widely readable than it is.
  void remove_on_commit(const std::filesystem::path& stale);
  /// Discards the last file, and starts it again.
  Sink& restart_entry();
  /// Ends the last file. False if there is none, or if it is a pipe or a device.
  bool finish_entry();

  /// Waits for the other writers in the entry's folder and in `folders`, and makes them wait until commit() is done.
  /// A later call first gives up the turns of this one.
  void take_turns(std::vector<std::filesystem::path> folders);
  [[nodiscard]] bool has_turn(const std::filesystem::path& folder) const;

  /// Ends the last file, and returns a path at which the entry opens as it will after commit(), with the other files
  /// beside it. Nothing for a pipe, a dry run, or a set on a file system without links. Throws Error: io.
  [[nodiscard]] std::optional<std::filesystem::path> preview();

  void commit();

  /// See abandon_outputs().
  static void abandon_all();

  /// The target of the last file, by which the output is opened.
  [[nodiscard]] std::filesystem::path entry() const { return files_.empty() ? "" : files_.back().target; }
  /// The old files that commit() will remove and not replace.
  [[nodiscard]] std::vector<std::string> removals() const;
  /// All that commit() will remove or replace.
  [[nodiscard]] std::vector<std::filesystem::path> old_files() const;
  [[nodiscard]] std::uint64_t bytes_written() const;
  [[nodiscard]] bool is_set() const { return files_.size() > 1; }
  [[nodiscard]] bool is_dry_run() const { return options_.dry_run; }
  [[nodiscard]] FileSystem& file_system() const { return file_system_; }

 private:
  struct Staged {
    std::filesystem::path target;
    /// Empty for a file that is written directly.
    std::string temporary;
    bool has_name = false;
    std::unique_ptr<FileSink> sink;
    /// Of the file that it replaces.
    std::optional<struct stat> old{};
  };

  FolderClaim& claim_beside(const std::filesystem::path& target);
  [[nodiscard]] Descriptor create_named(Staged& file);
  [[nodiscard]] std::unique_ptr<FileSink> sink_for(const Staged& file, Descriptor descriptor) const;
  void pass_on_access(const Staged& file, const Descriptor& descriptor) const;
  void finish(Staged& file);
  void give_name(Staged& file);
  void write_over_mount(Staged& file);
  void replace_set();
  void replace_one();
  void remove_leftovers();
  void remove_preview();
  void remove_staged();
  void put_in_place(Staged& file);
  void remove_old(const std::filesystem::path& path);
  void sync_folders();

  TransactionOptions options_;
  FileSystem& file_system_;
  std::vector<Staged> files_;
  std::map<std::string, FolderClaim> claims_;
  std::map<FileId, FolderClaim> turns_;
  std::vector<std::filesystem::path> new_folders_;
  std::vector<std::filesystem::path> stale_;
  std::filesystem::path preview_folder_;
  /// The permissions for the group and for others that some stale file lacks.
  mode_t withheld_access_ = 0;
  bool can_link_ = true;
  bool keep_staged_ = false;
  /// Held while names on disk change, so that abandon_all() sees each one and never cuts a commit short.
  std::recursive_mutex mutex_;
};

/// True for "-", a pipe or a device.
[[nodiscard]] bool is_stream_path(const std::filesystem::path& target);

/// Throws Error (exists) if something is at `target` that create() would have to replace.
void require_absent(const std::filesystem::path& target);

}  // namespace tensorctl
