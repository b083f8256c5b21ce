// Tells whether two paths name the same file, however they are spelled.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tensorctl {

struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Follows symbolic links. Empty if nothing is there.
[[nodiscard]] std::optional<FileId> find_id(const std::filesystem::path& path);

/// "." for a bare name.
[[nodiscard]] std::filesystem::path folder_of(const std::filesystem::path& path);

/// True if `other` is `name` in another letter case, and the folder does not list both. Some file systems that ignore
/// case give each spelling an inode number of its own.
[[nodiscard]] bool is_other_spelling(const std::filesystem::path& folder, const std::string& name,
                                     const std::string& other);

/// Entries of folders, which is what a rename or a removal acts on: a symbolic link is not the file that it leads to,
/// and neither is a hard link in another folder. A path at which there is nothing is never in the set.
class FileSet {
 public:
  void add(const std::filesystem::path& path);
  /// Also what `path` leads to, link by link.
  void add_with_links(const std::filesystem::path& path);

  [[nodiscard]] bool contains(const std::filesystem::path& path) const;
  /// True if opening `path` goes through an entry of the set.
  [[nodiscard]] bool is_reached_by(const std::filesystem::path& path) const;

 private:
  std::multimap<FileId, std::filesystem::path> by_id_;
  std::multimap<std::string, std::filesystem::path> by_lower_name_;
};

}  // namespace tensorctl
