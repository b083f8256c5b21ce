#include "io/local/write/folder_model.h"

#include <unistd.h>

#include <cstdlib>

#include "io/local/write/file_system.h"

namespace tensorctl {

FolderModel::FolderModel() {
  std::error_code error;
  std::string name = std::filesystem::temp_directory_path(error) / "tensorctl-XXXXXX";
  if (!error && ::mkdtemp(name.data()) != nullptr) path_ = name;
}

FolderModel::~FolderModel() {
  if (std::error_code ignored; !path_.empty()) std::filesystem::remove_all(path_, ignored);
}

void FolderModel::link(const std::filesystem::path& file) const {
  std::error_code ignored;
  std::filesystem::create_symlink(std::filesystem::absolute(file, ignored), path_ / file.filename(), ignored);
}

void FolderModel::unlink(const std::string& name) const { real_file_system().remove(path_ / name); }

}  // namespace tensorctl
