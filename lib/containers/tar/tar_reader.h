// The directory of an uncompressed tar archive.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/limits.h"
#include "tensorctl/storage.h"

namespace tensorctl::tar {

struct Member {
  std::string name;
  StoragePtr content;
};

struct Link {
  std::string name;
  /// A member's name, which for a symbolic link counts from the link's folder.
  std::string target;
  bool is_symbolic = false;
};

struct Archive {
  /// Whatever has content, in the order of the file.
  std::vector<Member> members;
  std::vector<std::string> empty_files;
  std::vector<Link> links;
  /// Where the last member ends. Only zeros should follow.
  std::uint64_t end = 0;
};

[[nodiscard]] bool starts_as_tar(std::string_view head);

/// Empty unless `head` starts as a tar archive does.
[[nodiscard]] std::string_view first_member_name(std::string_view head);

/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Archive read_archive(const StoragePtr& bytes, const Limits& limits);

}  // namespace tensorctl::tar
