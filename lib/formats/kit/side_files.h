// Values that lie in other files than the model's own.
#pragma once

#include <map>
#include <string>

#include "formats/kit/claimed_ranges.h"
#include "formats/kit/input_format.h"

namespace tensorctl {

/// The files beside a model that hold its values. One that is missing or short fails only when it is read, so that the
/// tensors can still be listed.
class SideFiles {
 public:
  /// `kind` is what messages call such a file.
  SideFiles(std::string kind, const Input& model, bool have_checksums)
      : kind_(std::move(kind)),
        options_(open_options(model.options)),
        store_(model.place.store()),
        have_checksums_(have_checksums) {}

  [[nodiscard]] StoragePtr range(const Location& place, std::uint64_t offset, std::uint64_t byte_size);

  /// Accounts for a range that is not read as values, and never fails. An empty one only makes the file known.
  void claim(const Location& place, std::uint64_t offset, std::uint64_t byte_size);

  [[nodiscard]] bool has_unclaimed_bytes() const;
  /// Accounts for what another model keeps in the same files. False if it keeps nothing there.
  bool share_with(const SideFiles& other);

  /// Adds the files, a note on each fault, and the bytes that nothing has claimed.
  void describe(Origin& origin) const;

 private:
  struct File {
    /// Null if it is missing.
    StoragePtr bytes{};
    /// The first thing found wrong with it.
    std::string fault{};
    ClaimedRanges claimed{};
  };

  File& open(const Location& place);

  std::string kind_;
  OpenOptions options_;
  /// Null for a model that came through a pipe or from memory, which has nothing beside it.
  StorePtr store_;
  bool have_checksums_;
  std::map<std::string, File> files_;
};

}  // namespace tensorctl
