// Tells whether two locations name the same file, however they are spelled.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/location.h"

namespace tensorctl {

/// Entries of folders, which is what a rename or a removal acts on: a symbolic link is not the file that it leads to,
/// and neither is a hard link in another folder. A location at which there is nothing is never in the set.
class FileSet {
 public:
  void add(const Location& file);
  /// Also what `file` leads to, link by link.
  void add_with_links(const Location& file);

  /// The member that is `file`, as it was spelled when it was added. It is valid until the next is added.
  [[nodiscard]] const Location* find(const Location& file) const;
  [[nodiscard]] bool contains(const Location& file) const { return find(file) != nullptr; }
  /// True if opening `file` goes through an entry of the set.
  [[nodiscard]] bool is_reached_by(const Location& file) const;
  /// The members that `other` has too. It takes time for each of those of `other`.
  [[nodiscard]] std::vector<Location> shared_with(const FileSet& other) const;

 private:
  struct Member {
    Location file;
    /// Asked for at the first need, since a remote store pays a request for it.
    mutable std::optional<FileId> folder_id{};
  };

  std::vector<Member> members_;
  /// Positions in `members_`.
  std::multimap<FileId, std::size_t> by_id_;
  std::multimap<std::string, std::size_t> by_lower_name_;
};

[[nodiscard]] inline bool is_same_file(const Location& left, const Location& right) {
  const std::optional<FileId> id = left.find_id();
  return id && id == right.find_id();
}

}  // namespace tensorctl
