// Works out which files a conversion writes, replaces and copies.
#pragma once

#include <filesystem>

#include "formats/output_format.h"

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

/// The old files that the new ones replace, or that would be loaded in their place.
[[nodiscard]] std::vector<std::filesystem::path> find_old_weights(const Destination& destination, const Origin& origin,
                                                                  bool is_sharded, std::vector<std::string>& notes);

/// Copies what is not weights from one model folder to another. Files that exist there are never replaced.
void copy_other_files(const std::filesystem::path& from, const std::filesystem::path& to, Transaction& transaction,
                      ConvertReport& report);

}  // namespace tensorctl
