// Tells whether two locations name the same file, however they are spelled.
#pragma once

#include <map>
#include <string>

#include "io/location.h"

namespace tensorctl {

/// Entries of folders, which is what a rename or a removal acts on: a symbolic link is not the file that it leads to,
/// and neither is a hard link in another folder. A location at which there is nothing is never in the set.
class FileSet {
 public:
  void add(const Location& file);
  /// Also what `file` leads to, link by link.
  void add_with_links(const Location& file);

  [[nodiscard]] bool contains(const Location& file) const;
  /// True if opening `file` goes through an entry of the set.
  [[nodiscard]] bool is_reached_by(const Location& file) const;

 private:
  std::multimap<FileId, Location> by_id_;
  std::multimap<std::string, Location> by_lower_name_;
};

[[nodiscard]] inline bool is_same_file(const Location& left, const Location& right) {
  const std::optional<FileId> id = left.find_id();
  return id && id == right.find_id();
}

}  // namespace tensorctl
