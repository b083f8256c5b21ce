// Transactions on the local disk, which outlast a kill or a power cut.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "io/local/write/file_sink.h"
#include "io/local/write/folder_claim.h"
#include "io/transaction.h"

namespace tensorctl {

/// Each file is written beside its target and renamed. The entry of a set is removed first and put back last.
/// A commit also removes what killed writers left of the same targets.
class LocalTransaction final : public Transaction {
 public:
  explicit LocalTransaction(TransactionOptions options, FileSystem& file_system = real_file_system());
  LocalTransaction(const LocalTransaction&) = delete;
  LocalTransaction& operator=(const LocalTransaction&) = delete;
  ~LocalTransaction() override;

  [[nodiscard]] Location at(Key key) const override { return {store_, std::move(key)}; }
  Sink& create(const Key& target) override;
  [[nodiscard]] bool can_write_side_by_side() const override { return true; }
  std::vector<Sink*> create_several(std::span<const Key> targets) override;
  void create_folder(const Key& folder) override;
  void remove_on_commit(const Key& stale) override;
  Sink& restart_entry() override;
  bool finish_entry() override;
  void take_turns(std::vector<Key> folders) override;
  [[nodiscard]] bool has_turn(const Key& folder) const override;
  [[nodiscard]] std::optional<Location> preview() override;
  void commit() override;
  [[nodiscard]] std::vector<Key> targets() const override;
  [[nodiscard]] std::uint64_t bytes_written() const override;

  /// See abandon_outputs().
  static void abandon_all();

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
  Sink& stage(const Key& target);
  void finish_open_files();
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

  StorePtr store_;
  FileSystem& file_system_;
  std::vector<Staged> files_;
  std::map<std::string, FolderClaim> claims_;
  std::map<FileId, FolderClaim> turns_;
  std::vector<std::filesystem::path> new_folders_;
  std::filesystem::path preview_folder_;
  /// The permissions for the group and for others that some stale file lacks.
  mode_t withheld_access_ = 0;
  bool can_link_ = true;
  bool keep_staged_ = false;
  /// Held while names on disk change, so that abandon_all() sees each one and never cuts a commit short.
  std::recursive_mutex mutex_;
};

}  // namespace tensorctl
