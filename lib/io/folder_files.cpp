// Lists folders one after the other, without recursion.
#include "io/folder_files.h"

#include <algorithm>

namespace tensorctl {

std::vector<FolderFile> list_files_below(const Location& folder) {
  std::vector<FolderFile> files;
  for (std::vector<Key> pending = {{}}; !pending.empty();) {
    const Key relative = std::move(pending.back());
    pending.pop_back();
    for (const std::string& name : (folder / relative).list()) {
      const Location entry = folder / (relative / name);
      if (entry.stat_entry().kind == FileKind::folder) {
        pending.push_back(relative / name);
      } else if (const FileStatus status = entry.stat(); status.kind == FileKind::file) {
        files.push_back({(relative / name).generic_string(), status.byte_size});
      }
    }
  }
  std::sort(files.begin(), files.end(),
            [](const FolderFile& left, const FolderFile& right) { return left.name < right.name; });
  return files;
}

}  // namespace tensorctl
