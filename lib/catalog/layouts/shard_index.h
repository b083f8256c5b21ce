// The JSON index that ties shards into one checkpoint: {"weight_map": {"tensor": "file"}}.
#pragma once

#include <functional>

#include "formats/kit/format.h"

namespace tensorctl {

[[nodiscard]] bool looks_like_shard_index(const Input& input);

/// Opens every shard, and holds them against the index. Throws Error: not_found (a shard), corrupt.
[[nodiscard]] Checkpoint open_shards(const Input& index, const std::function<Checkpoint(const Input&)>& open_shard);

}  // namespace tensorctl
