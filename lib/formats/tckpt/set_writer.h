#pragma once

#include "formats/tckpt/set_index.h"
#include "io/local/write/file_system.h"

namespace tensorctl::rank_set {

/// Puts the index in place atomically, which commits the set, and then removes the rank files of earlier saves.
/// Throws Error: not_found (a rank's file is not in the folder), corrupt (the pieces do not tile a tensor), io.
void commit(const std::filesystem::path& folder, const SetIndex& index, bool sync,
            FileSystem& file_system = real_file_system());

}  // namespace tensorctl::rank_set
