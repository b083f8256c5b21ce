#include "native/write/pinned_base.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "io/file_set.h"

namespace tensorctl::native {

PinnedBase::PinnedBase(const std::filesystem::path& path, OpenCheckpoint open) {
  if (std::error_code error; path == "-" || std::filesystem::is_other(path, error))
    fail(ErrorCode::invalid_argument, "a base must be a file or a folder, not a pipe");
  // A stamp that was taken after opening could be that of a successor. A folder is opened once to learn its files.
  pin(path.string());
  if (!stamps_.begin()->second) pin(open(path, {}).origin);
  checkpoint_ = open(path, {});
  pin(checkpoint_.origin);
}

void PinnedBase::pin(const std::string& path) { stamps_.try_emplace(path, find_stamp(path)); }

void PinnedBase::pin(const Origin& origin) {
  for (const SourceFile& file : origin.files) pin(file.path);
  for (const BaseLink& link : origin.bases) {
    pin(link.path);
    for (const std::string& file : link.files) pin(file);
  }
}

bool PinnedBase::has_changed() const {
  return std::any_of(stamps_.begin(), stamps_.end(),
                     [](const auto& file) { return find_stamp(file.first) != file.second; });
}

std::vector<std::filesystem::path> PinnedBase::folders() const {
  std::set<std::filesystem::path> folders;
  for (const auto& [path, stamp] : stamps_) {
    if (stamp) folders.insert(folder_of(path));
  }
  return {folders.begin(), folders.end()};
}

void PinnedBase::require_not_among_files(const std::filesystem::path& path) const {
  if (!find_id(path)) return;
  FileSet files;
  for (const auto& file : stamps_) files.add_with_links(file.first);
  if (!files.is_reached_by(path)) return;
  in_file(path.string(),
          [] { fail(ErrorCode::invalid_argument, "the output would replace this file, which it needs as a base"); });
}

}  // namespace tensorctl::native
