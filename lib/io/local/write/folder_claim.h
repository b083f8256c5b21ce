// Lets the writers in one folder know of each other, through locks on the folder that end with their process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "os/descriptor.h"

namespace tensorctl {

/// While it lives, other writers leave its temporary files alone.
class FolderClaim {
 public:
  explicit FolderClaim(std::filesystem::path folder);
  FolderClaim(const FolderClaim&) = delete;
  FolderClaim& operator=(const FolderClaim&) = delete;
  ~FolderClaim();

  /// A hidden name beside `target`, which must lie in the folder.
  [[nodiscard]] std::string temporary_for(const std::filesystem::path& target);

  /// Waits until no other writer on this machine is replacing files here, and makes the others wait until this
  /// claim is destroyed.
  void take_turn();

  /// False if another claim on this machine has become the folder's sole writer, and still lives.
  [[nodiscard]] bool become_sole_writer();

  /// The temporary files that dead writers made for files of these names, with any shard numbers.
  [[nodiscard]] std::vector<std::filesystem::path> find_leftovers(std::span<const std::string> names) const;

 private:
  std::filesystem::path folder_;
  Descriptor descriptor_;
  /// In each temporary name, and the byte of the folder that is locked.
  std::uint32_t token_;
  std::uint32_t names_given_ = 0;
};

/// See Store::advice_on_leftovers().
[[nodiscard]] std::string advice_on_temporary_files(const std::filesystem::path& path);

/// "." for a bare name.
[[nodiscard]] inline std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

}  // namespace tensorctl
