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
  by_id_.emplace(*id, file);
  by_lower_name_.emplace(lower_case(file.name()), file);
}

void FileSet::add_with_links(const Location& file) {
  for (const Location& hop : hops_from(file)) add(hop);
}

bool FileSet::contains(const Location& file) const {
  const std::optional<FileId> id = find_entry_id(file);
  if (!id) return false;
  const auto is_beside = [&](const auto& entry) { return is_same_file(entry.second.folder(), file.folder()); };
  const auto same_file = by_id_.equal_range(*id);
  if (std::any_of(same_file.first, same_file.second, is_beside)) return true;
  const auto namesakes = by_lower_name_.equal_range(lower_case(file.name()));
  return std::any_of(namesakes.first, namesakes.second, [&](const auto& entry) {
    return is_beside(entry) && (entry.second.name() == file.name() || !are_both_listed(file, entry.second.name()));
  });
}

bool FileSet::is_reached_by(const Location& file) const {
  const std::vector<Location> hops = hops_from(file);
  return std::any_of(hops.begin(), hops.end(), [&](const Location& hop) { return contains(hop); });
}

}  // namespace tensorctl
