// Remembers the status of each file of a chain.
#include "native/write/pinned_base.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "io/file_set.h"
#include "io/origin_places.h"
#include "io/read_hints.h"

namespace tensorctl::native {
namespace {

/// A folder changes with every file that is saved into it, and that is no change of the base.
FileStatus status_if_file(const Location& place, bool is_fresh = false) {
  const FileStatus status = is_fresh ? fresh_stat(place) : place.stat();
  return status.kind == FileKind::file ? status : FileStatus();
}

}  // namespace

PinnedBase::PinnedBase(const Location& place, const Opener& opener) {
  const FileKind kind = place.stat().kind;
  if (place.is_standard_stream() || kind == FileKind::pipe || kind == FileKind::device)
    fail(ErrorCode::invalid_argument, "a base must be a file or a folder, not a pipe");
  // A status that was taken after opening could be that of a successor. A folder is opened once to learn its files.
  pin(place);
  if (kind != FileKind::file) pin(opener.open(place, {}).origin);
  checkpoint_ = open_as_base(opener, place, {});
  pin(checkpoint_.origin);
}

void PinnedBase::pin(const Location& file) { files_.try_emplace(file.label(), Pinned{file, status_if_file(file)}); }

void PinnedBase::pin(const Origin& origin) {
  for (const SourceFile& file : origin.files) pin(location_of(file));
  for (const BaseLink& link : origin.bases) {
    pin(location_of(link));
    for (const std::string& file : link.files) pin(location_in(link.store, file));
  }
}

bool PinnedBase::has_changed() const {
  return std::any_of(files_.begin(), files_.end(),
                     [](const auto& entry) { return status_if_file(entry.second.file, true) != entry.second.status; });
}

std::vector<Location> PinnedBase::folders() const {
  std::vector<Location> folders;
  std::set<std::string> seen;
  for (const auto& [label, pinned] : files_) {
    if (pinned.status.kind == FileKind::file && seen.insert(pinned.file.folder().label()).second)
      folders.push_back(pinned.file.folder());
  }
  return folders;
}

void PinnedBase::require_not_among_files(const Location& output) const {
  if (output.key().empty() || !output.exists()) return;
  FileSet files;
  for (const auto& [label, pinned] : files_) files.add_with_links(pinned.file);
  if (!files.is_reached_by(output)) return;
  in_file(output.label(),
          [] { fail(ErrorCode::invalid_argument, "the output would replace this file, which it needs as a base"); });
}

}  // namespace tensorctl::native
