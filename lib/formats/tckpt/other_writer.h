// A folder that torch's own writer has saved to as well. Each reader would take its own index, old or not.
#pragma once

#include <vector>

#include "io/location.h"

namespace tensorctl::rank_set {

/// The indexes of a checkpoint that torch's FileSystemWriter left in the folder.
[[nodiscard]] std::vector<Location> find_torch_indexes(const Location& folder);

/// Throws Error (invalid_argument) unless the set's index is newer than all of those.
void require_no_later_save(const Location& folder);

/// Renames those indexes, so that torch's reader fails instead of loading old values. No data is removed.
/// Throws Error: io.
void retire_torch_indexes(const Location& folder, bool sync);

}  // namespace tensorctl::rank_set
