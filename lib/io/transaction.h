#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "io/file_sink.h"

namespace tensorctl {

struct TransactionOptions {
  bool overwrite = false;
  bool sync = true;
};

/// Writes files beside their targets and puts them in place together. Without commit() nothing is left behind.
///
/// One file is replaced atomically. In a set, the file created last is the entry that readers open: it is removed
/// first and put back last, so a crash may leave a set that does not open, but never a mix of old and new.
class Transaction {
 public:
  explicit Transaction(TransactionOptions options, FileSystem& file_system = real_file_system())
      : options_(options), file_system_(file_system) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  /// Starts a file and ends the one before. "-", a pipe or a device is written directly, with no atomicity.
  /// Throws Error: exists, not_found, io.
  Sink& create(const std::filesystem::path& target);
  /// Makes a folder unless it exists. It is removed again without a commit.
  void create_folder(const std::filesystem::path& folder);
  /// A file of the old set. One that is not replaced is removed.
  void remove_on_commit(const std::filesystem::path& stale) { stale_.push_back(stale); }

  void commit();

  [[nodiscard]] std::uint64_t bytes_written() const;

 private:
  struct Staged {
    std::filesystem::path target;
    /// Empty for a file that is written directly.
    std::string temporary;
    bool has_name = false;
    std::unique_ptr<FileSink> sink;
  };

  void finish(Staged& file);
  void put_in_place(Staged& file);
  void remove_old(const std::filesystem::path& path);
  void sync_folders();

  TransactionOptions options_;
  FileSystem& file_system_;
  std::vector<Staged> files_;
  std::vector<std::filesystem::path> new_folders_;
  std::vector<std::filesystem::path> stale_;
  bool keep_staged_ = false;
};

/// Throws Error (exists) if something is at `target` that create() would have to replace.
void require_absent(const std::filesystem::path& target);

}  // namespace tensorctl
