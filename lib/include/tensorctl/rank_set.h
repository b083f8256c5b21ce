// One checkpoint from many processes. Each rank saves an ordinary .tckpt file under fresh_file_name(), and then one of
// them commits the index. load() opens the folder as whole tensors; a rank that wants only its pieces uses these.
#pragma once

#include <filesystem>

#include "tensorctl/load_options.h"
#include "tensorctl/rank_set_index.h"

namespace tensorctl::rank_set {

/// What the index records of a file that a rank has saved. Throws Error: not_found, io.
[[nodiscard]] RankFile identify(const std::filesystem::path& folder, const std::string& name);

/// The SaveOptions::base of a rank: its own file in the set `base`, or nothing if it has none there. Any other kind of
/// checkpoint is the base of every rank. Throws what load() throws.
[[nodiscard]] std::filesystem::path base_of_rank(const std::filesystem::path& base, std::uint32_t rank);

/// Puts the index in place atomically, which commits the set, and then removes the rank files of earlier saves, except
/// those that files nearby need as a base.
/// Throws Error: not_found (a rank's file is not in the folder), corrupt (the pieces do not tile a tensor), io.
void commit(const std::filesystem::path& folder, const SetIndex& index, bool sync);

/// Returns once the names in the folder would survive a power cut. Throws Error: io.
void sync_folder(const std::filesystem::path& folder);

/// True if torch's own writer has left a checkpoint in the folder.
[[nodiscard]] bool has_torch_checkpoint(const std::filesystem::path& folder);

// Both throw what load() throws, and name the file at fault.
[[nodiscard]] SetIndex read_index(const std::filesystem::path& folder, const LoadOptions& options = {});
[[nodiscard]] Checkpoint open_rank_file(const std::filesystem::path& folder, const RankFile& file,
                                        const LoadOptions& options = {});

}  // namespace tensorctl::rank_set
