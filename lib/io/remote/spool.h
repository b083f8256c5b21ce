// A temporary file without a name, for remote bytes that do not fit in memory.
#pragma once

#include <string>

#include "os/descriptor.h"
#include "tensorctl/storage.h"

namespace tensorctl::remote {

/// All of it throws Error: io.
class Spool {
 public:
  /// In TMPDIR.
  Spool();
  explicit Spool(std::string folder);

  void write(std::uint64_t offset, Bytes bytes) const;
  void read(std::uint64_t offset, MutableBytes into) const;
  /// The room that is left on its file system.
  [[nodiscard]] std::uint64_t free_bytes() const;
  [[nodiscard]] StoragePtr into_storage(std::uint64_t byte_size, const std::string& label) &&;

 private:
  std::string folder_;
  Descriptor file_;
};

}  // namespace tensorctl::remote
