#include "io/folder_files.h"

#include <algorithm>

#include "core/fail.h"
#include "os/file_stamp.h"

namespace tensorctl {

std::vector<FolderFile> list_files_below(const std::filesystem::path& folder) {
  std::vector<FolderFile> files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const std::optional<FileStamp> stamp = find_stamp(entry->path().string())) {
      files.push_back(
          {entry->path().lexically_relative(folder).generic_string(), static_cast<std::uint64_t>(stamp->byte_size)});
    }
  }
  if (error) in_file(folder.string(), [&] { fail(ErrorCode::io, "cannot list the folder: {}", error.message()); });
  std::sort(files.begin(), files.end(),
            [](const FolderFile& left, const FolderFile& right) { return left.name < right.name; });
  return files;
}

std::optional<std::filesystem::path> find_only_entry(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::directory_iterator entry(folder, error);
  const std::filesystem::directory_iterator end;
  if (error || entry == end) return std::nullopt;
  std::filesystem::path first = entry->path();
  entry.increment(error);
  if (error || entry != end) return std::nullopt;
  return first;
}

}  // namespace tensorctl
