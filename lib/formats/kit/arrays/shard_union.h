// Shards whose index lists other names than those that we give the tensors, as those of Flax and Keras do.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl {

struct ShardRules {
  Checkpoint (*open)(const Input& shard);
  /// True if the shards together have what a key of the index stands for. `names` are sorted. May be null.
  bool (*has_listed)(std::span<const std::string> names, const std::string& listed) = nullptr;
};

/// All tensors of all files that the index's "weight_map" names. Throws Error: not_found, corrupt, limit.
[[nodiscard]] Checkpoint open_shard_union(const Input& index, const ShardRules& rules);

}  // namespace tensorctl
