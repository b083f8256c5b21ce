// Lists the folders around one, up to a fixed number of entries.
#include "io/folder_search.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "io/file_set.h"
#include "io/read_hints.h"
#include "io/transaction.h"

namespace tensorctl {
namespace {

constexpr std::size_t most_entries_above = 4096;
// For the folders inside and beside. The limit for each keeps one data set from using up the limit for all.
constexpr std::size_t most_entries_around = 4096;
constexpr std::size_t most_entries_in_each = 256;
constexpr std::size_t folders_at_once = 32;

bool has_one_of(std::span<const std::string_view> endings, std::string_view name) {
  return std::any_of(endings.begin(), endings.end(), [&](std::string_view ending) { return name.ends_with(ending); });
}

/// Closing any descriptor of a file drops the POSIX locks that the process holds on it, which SQLite relies on.
bool may_be_locked(std::string_view name) {
  constexpr auto endings = std::to_array<std::string_view>(
      {".db", ".db3", ".sqlite", ".sqlite3", ".duckdb", ".mdb", "-shm", ".lock", "LOCK"});
  return has_one_of(endings, name);
}

struct FolderListing {
  std::vector<Location> files;
  std::vector<Location> folders;
  std::size_t entries = 0;
};

FolderListing list_up_to(const Location& folder, std::span<const std::string_view> endings, std::size_t most_entries) {
  FolderListing listing;
  const Location parent = folder.key() == "." ? folder.at({}) : folder;
  try {
    folder.store()->list(folder.key(), [&](const std::string& name, FileKind kind) {
      if (kind == FileKind::folder && !name.starts_with('.')) listing.folders.push_back(parent / name);
      if (has_one_of(endings, name) && !is_temporary_name(name) && !may_be_locked(name) &&
          (kind == FileKind::file || (kind == FileKind::link && (parent / name).is_file()))) {
        listing.files.push_back(parent / name);
      }
      return ++listing.entries < most_entries;
    });
  } catch (const Error& error) {
    if (is_out_of_descriptors(error) || is_network_error(error)) throw;
  }
  std::sort(listing.files.begin(), listing.files.end(),
            [](const Location& left, const Location& right) { return left.key() < right.key(); });
  return listing;
}

void visit_each(std::span<const Location> files, const std::function<void(const Location&)>& visit) {
  while (!files.empty()) {
    const std::span<const Location> some = files.first(std::min(files.size(), most_opened_ahead));
    const std::vector<StoragePtr> ahead = open_ahead(some);
    for (const Location& file : some) visit(file);
    files = files.subspan(some.size());
  }
}

/// Spelled without ".." where that leads to the same place.
Location folder_above(const Location& folder) {
  const Location above = folder / "..";
  const Location shorter = folder.at(above.key().lexically_normal());
  return is_same_file(shorter, above) ? shorter : above;
}

/// In the root and in folders such as /tmp, neighbours have nothing to do with each other.
bool holds_strangers(const Location& folder) {
  return folder.stat().is_public || (folder.store()->prefix().empty() && is_same_file(folder, folder.at("/")));
}

}  // namespace

bool is_out_of_descriptors(const Error& error) {
  return error.error_number() == EMFILE || error.error_number() == ENFILE;
}

void visit_files_near(const Location& folder, std::span<const std::string_view> endings,
                      const std::function<void(const Location&)>& visit) {
  constexpr std::array<std::string_view, 1> any_ending = {""};
  const FolderListing own = list_up_to(folder, any_ending, SIZE_MAX);
  const Location parent = folder_above(folder);
  const FolderListing above = list_up_to(parent, endings, most_entries_above);
  visit_each(own.files, visit);
  visit_each(above.files, visit);

  std::vector<Location> around;
  if (!holds_strangers(folder)) around = own.folders;
  if (!holds_strangers(parent)) around.insert(around.end(), above.folders.begin(), above.folders.end());
  const std::optional<FileId> own_id = folder.find_id();
  // A server is asked about several folders at once.
  const std::size_t step = is_remote(folder) ? folders_at_once : 1;
  for (std::size_t first = 0, entries = 0; first < around.size() && entries < most_entries_around; first += step) {
    std::vector<FolderListing> listings(std::min(step, around.size() - first));
    for_each_at_once(folder, listings.size(), [&](std::size_t index) {
      const Location& other = around[first + index];
      if (other.find_id() != own_id) listings[index] = list_up_to(other, endings, most_entries_in_each);
    });
    std::vector<Location> files;
    for (const FolderListing& listing : listings) {
      entries += 1 + listing.entries;
      files.insert(files.end(), listing.files.begin(), listing.files.end());
    }
    visit_each(files, visit);
  }
}

}  // namespace tensorctl
