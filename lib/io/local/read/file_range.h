// Bytes of an open file, mapped or read.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "os/descriptor.h"
#include "tensorctl/storage.h"

namespace tensorctl {

/// True where keeping this descriptor, which was just opened, would leave the process too few.
[[nodiscard]] bool are_descriptors_scarce(const Descriptor& newest);

/// A range of a regular file, at any offset. The caller has checked that it lies inside. Throws Error: io.
[[nodiscard]] StoragePtr open_file_range(Descriptor file, std::uint64_t offset, std::uint64_t byte_size, bool map,
                                         const std::string& label);

/// A private, read-only mapping of a file, with what it takes to map the same pages again.
struct FileMapping {
  /// Expires when the file is unmapped.
  std::weak_ptr<void> pages;
  std::size_t byte_size = 0;
  /// Closed where descriptors were scarce. The pages then cannot be mapped again.
  Descriptor file;
  std::uint64_t file_offset = 0;
};

/// While it lives, the mappings that its thread makes are appended to `into`.
class MappingRecorder {
 public:
  explicit MappingRecorder(std::vector<FileMapping>& into);
  MappingRecorder(const MappingRecorder&) = delete;
  MappingRecorder& operator=(const MappingRecorder&) = delete;
  ~MappingRecorder();

 private:
  std::vector<FileMapping>* outer_;
};

/// A hint that these mapped bytes will soon be read.
void read_pages_ahead(Bytes memory);

/// Gives the whole pages inside `memory` back to the system. A mapped file's come back when they are read. The content
/// of any other memory is lost.
void drop_pages(Bytes memory);

}  // namespace tensorctl
