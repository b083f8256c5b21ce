#include "io/folder_search.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/fail.h"
#include "io/file_set.h"
#include "io/file_system.h"
#include "io/folder_claim.h"

namespace tensorctl {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_entries_above = 4096;
// For the folders inside and beside. The limit for each keeps one data set from using up the limit for all.
constexpr std::size_t most_entries_around = 4096;
constexpr std::size_t most_entries_in_each = 256;

bool has_one_of(std::span<const std::string_view> endings, std::string_view name) {
  return std::any_of(endings.begin(), endings.end(), [&](std::string_view ending) { return name.ends_with(ending); });
}

/// Closing any descriptor of a file drops the POSIX locks that the process holds on it, which SQLite relies on.
bool may_be_locked(std::string_view name) {
  constexpr auto endings = std::to_array<std::string_view>(
      {".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".mdb", "-shm", ".lock", "LOCK"});
  return has_one_of(endings, name);
}

/// A search that could not look must not pass for one that found nothing.
void fail_if_out_of_descriptors(int number, const fs::path& path) {
  if (number != EMFILE && number != ENFILE) return;
  errno = number;
  fail_with_errno(path.string(), "look for files that need the old output");
}

struct FolderListing {
  std::vector<fs::path> files;
  std::vector<fs::path> folders;
  std::size_t entries = 0;
};

FolderListing list_up_to(const fs::path& folder, std::span<const std::string_view> endings, std::size_t most_entries) {
  FolderListing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end && listing.entries < most_entries;
       entry.increment(error), ++listing.entries) {
    const std::string name = entry->path().filename();
    std::error_code ignored;
    if (is_temporary_name(name)) continue;
    if (!entry->is_symlink(ignored) && entry->is_directory(ignored)) {
      if (!name.starts_with('.')) listing.folders.push_back(entry->path());
    } else if (has_one_of(endings, name) && !may_be_locked(name) && entry->is_regular_file(ignored)) {
      listing.files.push_back(folder == "." ? fs::path(name) : entry->path());
    }
  }
  fail_if_out_of_descriptors(error.value(), folder);
  std::sort(listing.files.begin(), listing.files.end());
  return listing;
}

/// Spelled without ".." where that leads to the same place.
fs::path folder_above(const fs::path& folder) {
  const fs::path above = folder / "..";
  return find_id(above.lexically_normal()) == find_id(above) ? above.lexically_normal() : above;
}

/// In the root and in folders such as /tmp, neighbours have nothing to do with each other.
bool holds_strangers(const fs::path& folder) {
  std::error_code ignored;
  return (fs::status(folder, ignored).permissions() & fs::perms::sticky_bit) != fs::perms::none ||
         find_id(folder) == find_id("/");
}

}  // namespace

void visit_files_near(const fs::path& folder, std::span<const std::string_view> endings,
                      const std::function<void(const fs::path&)>& visit) {
  constexpr std::array<std::string_view, 1> any_ending = {""};
  const FolderListing own = list_up_to(folder, any_ending, SIZE_MAX);
  const fs::path parent = folder_above(folder);
  const FolderListing above = list_up_to(parent, endings, most_entries_above);
  for (const fs::path& file : own.files) visit(file);
  for (const fs::path& file : above.files) visit(file);

  std::vector<fs::path> around;
  if (!holds_strangers(folder)) around = own.folders;
  if (!holds_strangers(parent)) around.insert(around.end(), above.folders.begin(), above.folders.end());
  const std::optional<FileId> own_id = find_id(folder);
  std::size_t entries = 0;
  for (const fs::path& other : around) {
    if (++entries > most_entries_around) return;
    if (find_id(other) == own_id) continue;
    const FolderListing listing = list_up_to(other, endings, most_entries_in_each);
    entries += listing.entries;
    for (const fs::path& file : listing.files) visit(file);
  }
}

FilePeek::FilePeek(const fs::path& path)
    : file_(uninterrupted([&] { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY); })) {
  if (!file_.is_open()) {
    fail_if_out_of_descriptors(errno, path);
  } else if (struct stat status{}; ::fstat(file_.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    size_ = static_cast<std::uint64_t>(status.st_size);
  }
}

std::string FilePeek::read(std::uint64_t offset, std::size_t byte_size) const {
  if (offset >= size_) return {};
  std::string bytes(std::min<std::uint64_t>(byte_size, size_ - offset), '\0');
  const ssize_t count =
      uninterrupted([&] { return ::pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)); });
  bytes.resize(count < 0 ? 0 : static_cast<std::size_t>(count));
  return bytes;
}

}  // namespace tensorctl
