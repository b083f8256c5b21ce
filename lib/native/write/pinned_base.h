// The base of a file that is being written, which another writer may replace meanwhile.
#pragma once

#include <map>

#include "native/read/base_finder.h"
#include "os/file_stamp.h"

namespace tensorctl::native {

/// Keeps the base open, and so readable as it was.
class PinnedBase {
 public:
  /// Throws Error: invalid_argument (a pipe), and what opening the base throws.
  PinnedBase(const std::filesystem::path& path, OpenCheckpoint open);

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  /// True if a file of the base or of its chain is no longer the one that was opened.
  [[nodiscard]] bool has_changed() const;
  /// Those that hold these files.
  [[nodiscard]] std::vector<std::filesystem::path> folders() const;
  /// Throws Error (invalid_argument) if `path` is one of these files.
  void require_not_among_files(const std::filesystem::path& path) const;

 private:
  void pin(const std::string& path);
  void pin(const Origin& origin);

  std::map<std::string, std::optional<FileStamp>> stamps_;
  Checkpoint checkpoint_;
};

}  // namespace tensorctl::native
