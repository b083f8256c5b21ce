// Works out which incremental files need which bases, from a few bytes of each.
#pragma once

#include <map>
#include <set>
#include <span>

#include "io/file_set.h"
#include "native/read/base_finder.h"

namespace tensorctl::native {

struct Dependent {
  std::filesystem::path file;
  std::filesystem::path base;
  /// True where `file` names another place, and the caller said that the base is here.
  bool is_base_moved = false;
};

/// The links of all chains that start at the files it is shown.
class Dependents {
 public:
  explicit Dependents(OpenCheckpoint open) : open_(open) {}

  /// The files of a loaded checkpoint.
  void follow(const Origin& origin);
  /// The files in and around a folder: see visit_files_near().
  void follow_files_near(const std::filesystem::path& folder);

  [[nodiscard]] std::span<const Dependent> all() const { return found_; }
  /// The base itself, and the files that it opens if it is a folder or has several.
  [[nodiscard]] const std::vector<std::filesystem::path>& files_of(const std::filesystem::path& base) const {
    return files_of_base_.at(base);
  }

 private:
  void follow(const std::filesystem::path& start);
  /// Returns the files of its base, if that is a new one.
  std::vector<std::filesystem::path> add(Dependent dependent);

  OpenCheckpoint open_;
  std::vector<Dependent> found_;
  std::set<std::pair<std::optional<FileId>, std::string>> seen_;
  std::map<std::filesystem::path, std::vector<std::filesystem::path>> files_of_base_;
};

/// True if the chain behind a file goes in a circle, or is longer than readers follow.
[[nodiscard]] bool has_endless_chain(std::filesystem::path file);

}  // namespace tensorctl::native
