#pragma once

#include <string>

#include "tensorctl/storage.h"

namespace tensorctl {

/// The path that means standard input or output.
inline constexpr std::string_view standard_stream_path = "-";

/// A file's bytes, read with pread or mapped. A pipe is first copied to an unnamed file in TMPDIR.
/// Once descriptors are scarce, the file is opened anew for each read, which fails if it was replaced.
/// Throws Error: not_found, io.
[[nodiscard]] StoragePtr open_file(const std::string& path, bool map);

/// What messages call an input.
[[nodiscard]] std::string input_label(const std::string& path);

}  // namespace tensorctl
