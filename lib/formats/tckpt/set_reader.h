// Reading a rank set.
#pragma once

#include "formats/kit/input_format.h"
#include "formats/tckpt/set_index.h"

namespace tensorctl::rank_set {

/// Reads the folder as one checkpoint of whole tensors.
extern const InputFormat input_format;

/// Opens the set as load() would if `index` were in the folder. Reads no weights. Throws Error.
void require_set_opens(const Location& folder, StoragePtr index, const Opener& opener);

// For a reader that opens only the files which it needs. All throw Error, and name the file at fault.

[[nodiscard]] SetIndex read_index(const Location& folder, const LoadOptions& options);
[[nodiscard]] Checkpoint open_rank_file(const Location& folder, const RankFile& file, const LoadOptions& options,
                                        const Opener& opener);
}  // namespace tensorctl::rank_set
