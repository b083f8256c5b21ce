// As much of the local disk as the embedded reader needs: regular files, and the names in a folder.
#pragma once

#include "io/store.h"
#include "os/descriptor.h"

namespace tensorctl {

class RegularFiles : public Store {
 public:
  RegularFiles() : Store("") {}

  [[nodiscard]] FileStatus stat(const Key& key, bool follows_links) const final;
  /// Throws Error (unsupported) for a folder, a pipe or a device.
  [[nodiscard]] StoragePtr open(const Key& key, const OpenOptions& options) const override;
  void list(const Key& folder, const Visit& visit) const override;
  /// Leaves a key at which there is nothing as it is.
  [[nodiscard]] Key real_key(const Key& key) const override;
};

/// A part of a file that the caller has opened, and may close. Throws Error: invalid_argument, unsupported, io.
[[nodiscard]] StoragePtr open_descriptor_range(int descriptor, std::uint64_t offset, std::uint64_t byte_size,
                                               const OpenOptions& options, const std::string& label);

}  // namespace tensorctl
