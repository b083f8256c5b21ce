#include "io/file_set.h"

#include <sys/stat.h>

#include <algorithm>

#include "io/local/write/file_system.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

std::optional<FileId> id_by(int (*ask)(const char*, struct stat*), const fs::path& path) {
  struct stat status {};
  if (uninterrupted([&] { return ask(path.c_str(), &status); }) != 0) return std::nullopt;
  return FileId{static_cast<std::uint64_t>(status.st_dev), status.st_ino};
}

std::string folded(std::string name) {
  for (char& letter : name) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return name;
}

/// The path, and then the target of each symbolic link in turn.
std::vector<fs::path> hops_from(const fs::path& path) {
  constexpr std::size_t most_hops = 40;
  std::vector<fs::path> hops = {path};
  for (std::error_code error; hops.size() <= most_hops;) {
    const fs::path target = fs::read_symlink(hops.back(), error);
    if (error) break;
    hops.push_back(hops.back().parent_path() / target);
  }
  return hops;
}

}  // namespace

std::optional<FileId> find_id(const fs::path& path) { return id_by(::stat, path); }

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

bool is_other_spelling(const fs::path& folder, const std::string& name, const std::string& other) {
  if (name == other || folded(name) != folded(other)) return false;
  int listed = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename() == name || entry->path().filename() == other) ++listed;
  }
  return listed < 2;
}

void FileSet::add(const fs::path& path) {
  const std::optional<FileId> id = id_by(::lstat, path);
  if (!id) return;
  by_id_.emplace(*id, path);
  by_lower_name_.emplace(folded(path.filename()), path);
}

void FileSet::add_with_links(const fs::path& path) {
  for (const fs::path& hop : hops_from(path)) add(hop);
}

bool FileSet::contains(const fs::path& path) const {
  const std::optional<FileId> id = id_by(::lstat, path);
  if (!id) return false;
  const auto is_beside = [&](const auto& entry) {
    return find_id(folder_of(entry.second)) == find_id(folder_of(path));
  };
  const auto same_file = by_id_.equal_range(*id);
  if (std::any_of(same_file.first, same_file.second, is_beside)) return true;
  const auto namesakes = by_lower_name_.equal_range(folded(path.filename()));
  return std::any_of(namesakes.first, namesakes.second, [&](const auto& entry) {
    return is_beside(entry) && (entry.second.filename() == path.filename() ||
                                is_other_spelling(folder_of(path), entry.second.filename(), path.filename()));
  });
}

bool FileSet::is_reached_by(const fs::path& path) const {
  const std::vector<fs::path> hops = hops_from(path);
  return std::any_of(hops.begin(), hops.end(), [&](const fs::path& hop) { return contains(hop); });
}

}  // namespace tensorctl
