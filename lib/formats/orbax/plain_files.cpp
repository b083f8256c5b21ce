// There is a file for each chunk, so each is open only while it is being read.
#include "formats/orbax/plain_files.h"

#include "core/fail.h"
#include "io/folder_files.h"
#include "io/read_hints.h"
#include "storage/lazy_cache.h"

namespace tensorctl::orbax {
namespace {

class FileOnDemand final : public Storage {
 public:
  explicit FileOnDemand(Location place) : place_(std::move(place)), status_(place_.stat()) {}

  [[nodiscard]] std::uint64_t size() const override { return status_.byte_size; }
  void release_caches() const override { file_.release(); }
  void will_read(std::uint64_t offset, std::uint64_t byte_size) const override {
    try {
      if (is_remote(place_)) file()->will_read(offset, byte_size);
    } catch (const Error&) {
      // The read itself reports it.
    }
  }

 private:
  void do_read(std::uint64_t offset, MutableBytes into) const override { file()->read(offset, into); }

  [[nodiscard]] StoragePtr file() const {
    return *file_.get([&] {
      StoragePtr opened = place_.open();
      if (place_.stat() != status_ || opened->size() != size())
        in_file(place_.label(), [] { fail(ErrorCode::io, "it has changed since the checkpoint was opened"); });
      return opened;
    });
  }

  Location place_;
  FileStatus status_;
  LazyCache<StoragePtr> file_;
};

}  // namespace

StoredValues list_plain_values(const Location& item, const LoadOptions& options, Origin& origin) {
  StoredValues values;
  for (const FolderFile& file : list_files_below(item)) {
    if (file.name.find('/') == std::string::npos || file.name.starts_with("array_metadatas/") ||
        file.name.ends_with(".DS_Store")) {
      continue;
    }
    check_limit(values.size() + 1, options.limits.max_tensors, "the number of files", "max_tensors");
    const Location place = item / file.name;
    origin.files.push_back({.path = place.label(), .byte_size = file.byte_size, .store = place.store()});
    values.emplace(file.name, StoredValue{std::make_shared<FileOnDemand>(place),
                                          std::make_shared<const std::string>(place.label())});
  }
  return values;
}

}  // namespace tensorctl::orbax
