// Works out which files a conversion writes.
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
  /// True where the file keeps a name that the model's config gives it, so that no other weights can hide it.
  bool is_named_by_config = false;
};

/// Throws Error: invalid_argument.
[[nodiscard]] Destination choose_destination(const Origin& origin, const Location& output,
                                             const ConvertOptions& options);

/// Fails before any work is done, and also in a dry run, which creates no file that could fail.
void check_destination(const Destination& destination, const ConvertOptions& options);

}  // namespace tensorctl
