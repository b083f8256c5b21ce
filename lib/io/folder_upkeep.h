// Looking after a folder of checkpoints in any store: making it, locking it, and removing things from it.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "io/location.h"

namespace tensorctl {

class FolderClaim;

/// With the folders above it, and durably. A bucket needs none. Throws Error: io.
void create_folders(const Location& folder);

/// A file, a link, or a folder with all that is below it. Links are not followed. Throws Error: io.
void remove_with_contents(const Location& place);

/// What the writers on one machine know of each other. A store without locks sees no others.
class FolderLock {
 public:
  explicit FolderLock(Location folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// See FolderClaim for these two. Both hold while this lives.
  void take_turn();
  [[nodiscard]] bool become_sole_writer();
  /// Removes what dead writers staged for files of these names.
  void remove_leftovers(std::span<const std::string> names) const;

 private:
  Location folder_;
  std::unique_ptr<FolderClaim> claim_;
};

}  // namespace tensorctl
