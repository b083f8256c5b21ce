// Goes by ids, and by names where a file system ignores letter case.
#include "io/file_set.h"

#include <algorithm>

#include "core/ascii.h"
#include "tensorctl/error.h"

namespace tensorctl {
namespace {

std::optional<FileId> find_entry_id(const Location& file) {
  const FileStatus status = file.stat_entry();
  return status.kind == FileKind::missing || status.kind == FileKind::unknown ? std::nullopt : std::optional(status.id);
}

/// The file, and then the target of each symbolic link in turn.
std::vector<Location> hops_from(const Location& file) {
  constexpr std::size_t most_hops = 40;
  std::vector<Location> hops = {file};
  while (hops.size() <= most_hops && !file.is_nowhere()) {
    const std::optional<Key> target = file.store()->find_link_target(hops.back().key());
    if (!target) break;
    hops.push_back(hops.back().beside(*target));
  }
  return hops;
}

/// Some file systems that ignore letter case give each spelling an inode number of its own, but list only one.
bool are_both_listed(const Location& file, const std::string& other_spelling) {
  try {
    const std::vector<std::string> names = file.folder().list();
    return std::binary_search(names.begin(), names.end(), file.name()) &&
           std::binary_search(names.begin(), names.end(), other_spelling);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

void FileSet::add(const Location& file) {
  const std::optional<FileId> id = find_entry_id(file);
  if (!id) return;
  by_id_.emplace(*id, members_.size());
  by_lower_name_.emplace(lower_case(file.name()), members_.size());
  members_.push_back({file});
}

void FileSet::add_with_links(const Location& file) {
  for (const Location& hop : hops_from(file)) add(hop);
}

const Location* FileSet::find(const Location& file) const {
  const std::optional<FileId> id = find_entry_id(file);
  if (!id) return nullptr;
  std::optional<FileId> folder_id;
  const auto is_beside = [&](const Member& member) {
    if (!folder_id) folder_id = file.folder().find_id();
    if (!member.folder_id) member.folder_id = member.file.folder().find_id();
    return folder_id && folder_id == member.folder_id;
  };
  for (auto [same, end] = by_id_.equal_range(*id); same != end; ++same) {
    if (const Member& member = members_[same->second]; is_beside(member)) return &member.file;
  }
  for (auto [namesake, end] = by_lower_name_.equal_range(lower_case(file.name())); namesake != end; ++namesake) {
    const Member& member = members_[namesake->second];
    if (is_beside(member) && (member.file.name() == file.name() || !are_both_listed(file, member.file.name())))
      return &member.file;
  }
  return nullptr;
}

std::vector<Location> FileSet::shared_with(const FileSet& other) const {
  std::vector<Location> shared;
  for (const Member& theirs : other.members_) {
    if (const Location* ours = find(theirs.file)) shared.push_back(*ours);
  }
  return shared;
}

bool FileSet::is_reached_by(const Location& file) const {
  const std::vector<Location> hops = hops_from(file);
  return std::any_of(hops.begin(), hops.end(), [&](const Location& hop) { return contains(hop); });
}

}  // namespace tensorctl
