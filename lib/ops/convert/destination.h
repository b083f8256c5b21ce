// Works out which files a conversion writes, replaces and copies.
#pragma once

#include "formats/kit/output_format.h"
#include "tensorctl/convert.h"

namespace tensorctl {

struct Destination {
  const OutputFormat* format = nullptr;
  /// The file to write, or the name that its shards are derived from.
  Location file;
  /// Set where the output is a model folder.
  std::optional<Location> folder;
};

/// Throws Error: invalid_argument.
[[nodiscard]] Destination choose_destination(const Origin& origin, const Location& output,
                                             const ConvertOptions& options);

/// Fails before any work is done, and also in a dry run, which creates no file that could fail.
void check_destination(const Destination& destination, const ConvertOptions& options);

/// Copies what is not weights from one model folder to another. Files that exist there are never replaced.
void copy_other_files(const Location& from, const Location& to, Transaction& transaction, ConvertReport& report);

}  // namespace tensorctl
