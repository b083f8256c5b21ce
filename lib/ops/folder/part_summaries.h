// Describes the parts of a model folder, for `inspect` and for `verify` to hold against that.
#pragma once

#include "catalog/folder/parts.h"
#include "tensorctl/inspect.h"

namespace tensorctl {

/// Of the folder that the checkpoint came from.
[[nodiscard]] ConfigFacts config_facts_of(const Origin& origin);

/// `whole` is the checkpoint that the folder opened as, and `report` describes it.
[[nodiscard]] std::vector<PartSummary> summarise_parts(const Checkpoint& whole, const InspectReport& report,
                                                       const InspectOptions& options);

/// XXH3-128 of a file's bytes, or of a shard index's content. Throws Error: not_found, io.
[[nodiscard]] std::string hash_of_file(const Location& file, unsigned threads);

/// Of the metadata without its tensors.
[[nodiscard]] std::string hash_of_settings(const Checkpoint& checkpoint);

}  // namespace tensorctl
