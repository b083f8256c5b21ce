// Incremental checkpoints for a framework that names, replaces and deletes its own files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/save_options.h"

namespace tensorctl {

/// Saves `state` against a base of its own in the same folder, "chain-N.tcbase". The framework knows nothing of that
/// file, so whichever checkpoints it deletes, the others stay readable. A new base is written when the last checkpoint
/// had grown to half of its size, and bases that nothing nearby needs are removed. SaveOptions::base is ignored.
/// Throws what save() throws.
SaveReport save_in_chain(const Checkpoint& state, const std::filesystem::path& file, const SaveOptions& options = {});

/// Removes a checkpoint file, if it is there. Incremental files nearby that need it are first made to stand alone, and
/// the bases of save_in_chain() that only it needed go too. Throws Error: invalid_argument (a folder), io.
void remove_checkpoint(const std::filesystem::path& file, unsigned threads = 0);

}  // namespace tensorctl
