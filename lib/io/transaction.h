// How every store writes: files are staged, and take their places together or not at all.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/location.h"
#include "tensorctl/sink.h"

namespace tensorctl {

struct TransactionOptions {
  bool overwrite = false;
  bool sync = true;
  /// Count the bytes, and touch nothing on disk.
  bool dry_run = false;
  /// A new file takes the owner and the modification time of the one that it replaces.
  bool keeps_owner_and_time = false;
  /// preview() must work. A bucket has to know that before the first byte.
  bool will_preview = false;
};

/// Without commit() nothing is left behind. One file is replaced atomically. In a set, the file created last is the
/// entry that readers open, so a crash may leave a set that does not open, but never a mix of old and new.
/// Checkpoints are committed through native::SafeCommit, which looks after the files that need the old ones.
class Transaction {
 public:
  explicit Transaction(TransactionOptions options) : options_(options) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  virtual ~Transaction() = default;

  /// A key of the store that is being written.
  [[nodiscard]] virtual Location at(Key key) const = 0;

  /// Starts the next file, which ends the one before. Throws Error: exists, not_found, io.
  virtual Sink& create(const Key& target) = 0;
  /// True where create_several() takes more than one file.
  [[nodiscard]] virtual bool can_write_side_by_side() const { return false; }
  /// As create(), for files that stay open together. Each sink may be written on a thread of its own.
  virtual std::vector<Sink*> create_several(std::span<const Key> targets) { return {&create(targets.front())}; }
  /// Makes a folder unless it exists. It is removed again without a commit.
  virtual void create_folder(const Key& folder) = 0;
  /// A file of the old set. One that is not replaced is removed. New files are no more widely readable than it is.
  virtual void remove_on_commit(const Key& stale) { stale_.push_back(stale); }
  /// Discards the last file, and starts it again.
  virtual Sink& restart_entry() = 0;
  /// Ends the last file. False if there is none, or if it is a stream.
  virtual bool finish_entry() = 0;

  /// Waits for the other writers in the entry's folder and in `folders`, and makes them wait until commit() is done.
  /// A later call first gives up the turns of this one. A store without locks takes no turns.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a store with locks adds to the list
  virtual void take_turns(std::vector<Key> /*folders*/) {}
  [[nodiscard]] virtual bool has_turn(const Key& /*folder*/) const { return true; }

  /// Ends the last file, and returns where the entry opens as it will after commit(), with the other files beside it.
  /// Nothing for a stream, a dry run, a set on a file system without links, or large files in a bucket without
  /// `will_preview`. Throws Error: io.
  [[nodiscard]] virtual std::optional<Location> preview() = 0;

  virtual void commit() = 0;

  /// In the order of their creation.
  [[nodiscard]] virtual std::vector<Key> targets() const = 0;
  [[nodiscard]] virtual std::uint64_t bytes_written() const = 0;

  /// The file created last. Nowhere if there is none.
  [[nodiscard]] Location entry() const;
  [[nodiscard]] bool is_set() const { return targets().size() > 1; }
  [[nodiscard]] bool is_dry_run() const { return options_.dry_run; }
  /// The labels of the old files that commit() will remove and not replace.
  [[nodiscard]] std::vector<std::string> removals() const;
  /// All that commit() will remove or replace.
  [[nodiscard]] std::vector<Location> old_files() const;

 protected:
  TransactionOptions options_;
  std::vector<Key> stale_;
};

/// Ends the name of every file that is staged beside its target.
inline constexpr std::string_view temporary_ending = ".tensorctl.tmp";

[[nodiscard]] inline bool is_temporary_name(std::string_view name) {
  return name.starts_with('.') && name.ends_with(temporary_ending);
}

[[nodiscard]] inline bool is_stream(const Location& target) { return target.store()->is_stream(target.key()); }

[[noreturn]] void fail_exists(const Location& target);
/// Throws Error (exists) if there is anything at `target` but a stream.
void require_absent(const Location& target);

}  // namespace tensorctl
