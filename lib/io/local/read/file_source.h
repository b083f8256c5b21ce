// Opens anything on the local disk that bytes can come from.
#pragma once

#include <string>

#include "io/location.h"

namespace tensorctl {

/// A file's bytes, read with pread or mapped. A pipe is first copied to an unnamed file in TMPDIR.
/// Once descriptors are scarce, the file is opened anew for each read, which fails if it was replaced.
/// Throws Error: not_found, io.
[[nodiscard]] StoragePtr open_file(const std::string& path, const OpenOptions& options = {});

}  // namespace tensorctl
