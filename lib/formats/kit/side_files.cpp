// Opens each side file once, and accounts for its bytes.
#include "formats/kit/side_files.h"

#include <algorithm>

#include "core/checked.h"
#include "core/storages.h"

namespace tensorctl {
namespace {

constexpr std::size_t most_side_file_notes = 8;

}  // namespace

SideFiles::File& SideFiles::open(const Location& place) {
  const auto [entry, is_new] = files_.try_emplace(place.at(place.key().lexically_normal()).label());
  if (is_new && place.is_file()) entry->second.bytes = place.open(options_);
  return entry->second;
}

StoragePtr SideFiles::range(const Location& place, std::uint64_t offset, std::uint64_t byte_size) {
  File& file = open(place);
  file.claimed.claim(offset, byte_size);
  if (file.bytes && fits_within(offset, byte_size, file.bytes->size())) {
    return slice_storage(file.bytes, offset, byte_size);
  }
  const std::string name = quote(place.name());
  const std::string fault =
      file.bytes
          ? text("the {} {} is cut off: a tensor ends at byte {}, but the file has {} (incomplete download?)", kind_,
                 name, checked_add(offset, byte_size), file.bytes->size())
          : text("the {} {} is missing ({})", kind_, name,
                 store_ ? "not copied along with the model?" : "name the model by its path, so that it can be found");
  if (file.fault.empty()) file.fault = fault;
  Error error(file.bytes ? ErrorCode::corrupt : ErrorCode::not_found, fault);
  error.add_file(place.label());
  return unreadable_storage(byte_size, std::move(error));
}

void SideFiles::claim(const Location& place, std::uint64_t offset, std::uint64_t byte_size) {
  open(place).claimed.claim(offset, byte_size);
}

bool SideFiles::has_unclaimed_bytes() const {
  return std::any_of(files_.begin(), files_.end(), [](const auto& entry) {
    return entry.second.bytes && !entry.second.claimed.unclaimed(*entry.second.bytes).empty();
  });
}

bool SideFiles::share_with(const SideFiles& other) {
  bool shares = false;
  for (const auto& [path, theirs] : other.files_) {
    const auto ours = files_.find(path);
    if (ours == files_.end()) continue;
    ours->second.claimed.claim_all_of(theirs.claimed);
    shares = true;
  }
  return shares;
}

void SideFiles::describe(Origin& origin) const {
  std::size_t faults = 0;
  for (const auto& [path, file] : files_) {
    if (file.bytes) {
      origin.files.push_back({path, file.bytes->size(), have_checksums_, {}, store_});
      file.claimed.report(*file.bytes, path, origin);
    }
    if (!file.fault.empty() && ++faults <= most_side_file_notes) origin.notes.push_back(file.fault);
  }
  if (faults > most_side_file_notes) {
    origin.notes.push_back(text("{} in all are missing or cut off", count_text(faults, kind_)));
  }
}

}  // namespace tensorctl
