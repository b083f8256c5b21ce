// Works out which files a conversion writes, replaces and copies.
#pragma once

#include <filesystem>

#include "formats/kit/output_format.h"

namespace tensorctl {

struct Destination {
  const OutputFormat* format = nullptr;
  /// The file to write, or the name that its shards are derived from.
  std::filesystem::path path;
  /// Set where the output is a model folder.
  std::optional<std::filesystem::path> folder;
};

/// Throws Error: invalid_argument.
[[nodiscard]] Destination choose_destination(const Origin& origin, const std::filesystem::path& output,
                                             const ConvertOptions& options);

/// Copies what is not weights from one model folder to another. Files that exist there are never replaced.
void copy_other_files(const std::filesystem::path& from, const std::filesystem::path& to, Transaction& transaction,
                      ConvertReport& report);

}  // namespace tensorctl
