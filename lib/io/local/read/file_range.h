// Bytes of an open file, mapped or read.
#pragma once

#include <string>

#include "io/store.h"
#include "os/files.h"

namespace tensorctl {

/// True where keeping this descriptor, which was just opened, would leave the process too few.
[[nodiscard]] bool are_descriptors_scarce(const Descriptor& newest);

/// Throws Error (io) if the descriptor is not open.
[[nodiscard]] FileStatus status_of(const Descriptor& file, const std::string& label);
[[nodiscard]] FileStatus status_from(const os::FileFacts& facts);

/// A range of a regular file, at any offset. The caller has checked that it lies inside. Throws Error: io.
[[nodiscard]] StoragePtr open_file_range(Descriptor file, std::uint64_t offset, std::uint64_t byte_size,
                                         const OpenOptions& options, const std::string& label);

}  // namespace tensorctl
