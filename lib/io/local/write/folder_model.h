// A scratch folder of symbolic links, for trying out how a real folder would open after a change.
#pragma once

#include <filesystem>
#include <string>

namespace tensorctl {

/// Lies in TMPDIR, and is removed with this object. The files that it links to are never touched.
class FolderModel {
 public:
  FolderModel();
  FolderModel(const FolderModel&) = delete;
  FolderModel& operator=(const FolderModel&) = delete;
  ~FolderModel();

  /// Empty if it could not be made.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Under the file's own name, unless that is taken.
  void link(const std::filesystem::path& file) const;
  void unlink(const std::string& name) const;

 private:
  std::filesystem::path path_;
};

}  // namespace tensorctl
