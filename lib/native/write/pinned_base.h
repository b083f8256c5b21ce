// The base of a file that is being written, which another writer may replace meanwhile.
#pragma once

#include <map>

#include "native/read/base_finder.h"

namespace tensorctl::native {

/// Keeps the base open, and so readable as it was.
class PinnedBase {
 public:
  /// Throws Error: invalid_argument (a pipe), and what opening the base throws.
  PinnedBase(const Location& place, const Opener& opener);

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  /// True if a file of the base or of its chain is no longer the one that was opened.
  [[nodiscard]] bool has_changed() const;
  /// Those that hold these files.
  [[nodiscard]] std::vector<Location> folders() const;
  /// Throws Error (invalid_argument) if `output` is one of these files.
  void require_not_among_files(const Location& output) const;

 private:
  void pin(const Location& file);
  void pin(const Origin& origin);

  struct Pinned {
    Location file;
    /// Empty unless it is a regular file.
    FileStatus status;
  };

  /// By their labels.
  std::map<std::string, Pinned> files_;
  Checkpoint checkpoint_;
};

}  // namespace tensorctl::native
