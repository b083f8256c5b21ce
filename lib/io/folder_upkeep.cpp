// Goes to the disk for what only a disk has, and through the store for the rest.
#include "io/folder_upkeep.h"

#include <system_error>
#include <vector>

#include "core/fail.h"
#include "io/local/write/folder_claim.h"
#include "io/read_hints.h"

namespace tensorctl {
namespace {

bool is_on_disk(const Location& place) { return place.store()->prefix().empty(); }

}  // namespace

void create_folders(const Location& folder) {
  if (!is_on_disk(folder) || folder.key().empty() || folder.is_folder()) return;
  if (folder.key().has_relative_path()) create_folders(folder.folder());
  std::error_code error;
  std::filesystem::create_directory(folder.key(), error);
  if (error) {
    in_file(folder.label(),
            [&] { throw Error(ErrorCode::io, "cannot create the folder: " + error.message(), error.value()); });
  }
  folder.store()->sync_folder(folder.folder().key());
}

void remove_with_contents(const Location& place) {
  if (place.stat_entry().kind == FileKind::folder) {
    for (const std::string& name : place.list()) remove_with_contents(place / name);
    // The folders of a bucket end with their last object.
    if (is_remote(place)) return;
  }
  place.store()->remove(place.key());
  if (place.stat_entry().kind != FileKind::missing)
    in_file(place.label(), [] { fail(ErrorCode::io, "it could not be removed; is removing allowed there?"); });
}

FolderLock::FolderLock(Location folder) : folder_(std::move(folder)) {
  if (is_on_disk(folder_)) claim_ = std::make_unique<FolderClaim>(folder_.key());
}

FolderLock::~FolderLock() = default;

void FolderLock::take_turn() {
  if (claim_) claim_->take_turn();
}

bool FolderLock::become_sole_writer() { return !claim_ || claim_->become_sole_writer(); }

void FolderLock::remove_leftovers(std::span<const std::string> names) const {
  if (!claim_) return;
  for (const Key& leftover : claim_->find_leftovers(names)) folder_.store()->remove(leftover);
}

}  // namespace tensorctl
