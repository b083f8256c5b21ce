// Bytes of an open file, mapped or read.
#pragma once

#include <string>

#include "io/descriptor.h"
#include "tensorctl/storage.h"

namespace tensorctl {

/// A range of a regular file, at any offset. The caller has checked that it lies inside. Throws Error: io.
[[nodiscard]] StoragePtr open_file_range(Descriptor file, std::uint64_t offset, std::uint64_t byte_size, bool map,
                                         const std::string& label);

/// A hint that these mapped bytes will soon be read.
void read_pages_ahead(Bytes memory);

/// Gives the whole pages inside `memory` back to the system. A mapped file's come back when they are read. The content
/// of any other memory is lost.
void drop_pages(Bytes memory);

}  // namespace tensorctl
