// The JSON index that ties shards into one checkpoint: {"weight_map": {"tensor": "file"}}.
#pragma once

#include <functional>

#include "catalog/layouts/layout.h"

namespace tensorctl {

/// Opens every shard, and holds them against the index. Throws Error: not_found (a shard), corrupt.
extern const Layout shard_index_layout;

}  // namespace tensorctl
