// Lets the writers in one folder know of each other, through locks on the folder that end with their process.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "os/descriptor.h"
#include "tensorctl/error.h"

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

  /// The temporary files that dead writers made for files of these names, with any shard numbers.
  [[nodiscard]] std::vector<std::filesystem::path> find_leftovers(std::span<const std::string> names) const;

 private:
  std::filesystem::path folder_;
  Descriptor descriptor_;
  /// In each temporary name, and the byte of the folder that is locked.
  std::uint32_t token_;
  std::uint32_t names_given_ = 0;
};

[[nodiscard]] bool is_temporary_name(std::string_view name);

/// `error`, which came from opening `path`. If something is not found and a save left its temporary files there, the
/// message also says how to recover them.
[[nodiscard]] Error with_unfinished_save(const Error& error, const std::filesystem::path& path);

}  // namespace tensorctl
