// The digests that a store publishes for its files, against which a download can be checked without fetching it again.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/location.h"

namespace tensorctl {

struct PublishedFile {
  std::string name;
  std::uint64_t byte_size;
  /// SHA-256, or git's SHA-1 for a small file, in hexadecimal.
  std::string digest;
};

/// All files below a folder, sorted by their names relative to it, or the one file under its own name. Nothing for a
/// store without digests. Throws Error: not_found, io (also if a digest is withheld).
[[nodiscard]] std::optional<std::vector<PublishedFile>> find_published_files(const Location& remote);

/// Reads the whole file unless its size differs. Throws Error: not_found, io.
[[nodiscard]] bool matches_published(const Location& local_file, const PublishedFile& published);

}  // namespace tensorctl
