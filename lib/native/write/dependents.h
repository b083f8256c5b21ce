// Works out which incremental files need which bases, from a few bytes of each.
#pragma once

#include <map>
#include <set>
#include <span>

#include "io/file_set.h"
#include "native/read/base_finder.h"

namespace tensorctl::native {

struct Dependent {
  Location file;
  Location base;
  /// True where `file` names another place, and the caller said that the base is here.
  bool is_base_moved = false;
};

/// The links of all chains that start at the files it is shown.
class Dependents {
 public:
  explicit Dependents(const Opener& opener) : opener_(opener) {}

  /// The files of a loaded checkpoint.
  void follow(const Origin& origin);
  void follow(const Location& start);
  /// The files in and around a folder: see visit_files_near().
  void follow_files_near(const Location& folder);

  [[nodiscard]] std::span<const Dependent> all() const { return found_; }
  /// The base itself, and the files that it opens if it is a folder or has several.
  [[nodiscard]] const std::vector<Location>& files_of(const Location& base) const {
    return files_of_base_.at(base.label());
  }

 private:
  /// Returns the files of its base, if that is a new one.
  std::vector<Location> add(Dependent dependent);

  const Opener& opener_;
  std::vector<Dependent> found_;
  std::set<std::pair<std::optional<FileId>, std::string>> seen_;
  /// By its label.
  std::map<std::string, std::vector<Location>> files_of_base_;
};

/// Those of `files`, which lie in `folder`, that no other file nearby needs, however far down its chain. Each comes
/// before its own base.
[[nodiscard]] std::vector<Location> find_unneeded(const Location& folder, std::vector<Location> files,
                                                  const Opener& opener);

/// True if the chain behind a file goes in a circle, or is longer than readers follow.
[[nodiscard]] bool has_endless_chain(Location file);

}  // namespace tensorctl::native
