#include "formats/common/side_files.h"

#include "core/checked.h"
#include "core/storages.h"
#include "io/file_source.h"

namespace tensorctl {
namespace {

constexpr std::size_t most_side_file_notes = 8;

}  // namespace

SideFiles::File& SideFiles::open(const std::filesystem::path& path) {
  const auto [entry, is_new] = files_.try_emplace(path.lexically_normal().string());
  if (std::error_code ignored; is_new && has_folder_ && std::filesystem::is_regular_file(path, ignored)) {
    entry->second.bytes = open_file(path, map_);
  }
  return entry->second;
}

StoragePtr SideFiles::range(const std::filesystem::path& path, std::uint64_t offset, std::uint64_t byte_size) {
  File& file = open(path);
  if (file.bytes && fits_within(offset, byte_size, file.bytes->size())) {
    return slice_storage(file.bytes, offset, byte_size);
  }
  const std::string name = quote(path.filename().string());
  const std::string fault =
      file.bytes ? text("the {} {} is cut off: a tensor ends at byte {}, but the file has {} (incomplete download?)",
                        kind_, name, checked_add(offset, byte_size), file.bytes->size())
                 : text("the {} {} is missing ({})", kind_, name,
                        has_folder_ ? "not copied along with the model?"
                                    : "name the model by its path, so that it can be found");
  if (file.fault.empty()) file.fault = fault;
  Error error(file.bytes ? ErrorCode::corrupt : ErrorCode::not_found, fault);
  error.add_file(path.string());
  return unreadable_storage(byte_size, std::move(error));
}

void SideFiles::describe(Origin& origin) const {
  std::size_t faults = 0;
  for (const auto& [path, file] : files_) {
    if (file.bytes) origin.files.push_back({path, file.bytes->size(), have_checksums_});
    if (!file.fault.empty() && ++faults <= most_side_file_notes) origin.notes.push_back(file.fault);
  }
  if (faults > most_side_file_notes) {
    origin.notes.push_back(text("{} in all are missing or cut off", count_text(faults, kind_)));
  }
}

}  // namespace tensorctl
