// The JSON index that ties shards into one checkpoint: {"weight_map": {"tensor": "file"}}.
// The catalog and the embedded reader each open the shards in their own way, and merge them here.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/kit/input.h"

namespace tensorctl {

[[nodiscard]] bool looks_like_shard_index(const Input& input);

class ShardSet {
 public:
  using TensorsOfShard = std::map<std::string, std::vector<std::string>>;

  /// Reads the index. Throws Error: corrupt, unsupported, limit, invalid_argument (it has no folder).
  explicit ShardSet(const Input& index);
  ShardSet(const ShardSet&) = delete;
  ShardSet& operator=(const ShardSet&) = delete;

  /// By the names of the shards, which came from the file. Never empty.
  [[nodiscard]] const TensorsOfShard& shards() const { return tensors_of_shard_; }

  /// Throws Error: not_found.
  void require_all_shards() const;
  /// Holds one of shards() against the index, and takes its tensors. Throws Error: corrupt, limit.
  void add(const std::string& name, Checkpoint shard);
  /// For one that does not open, when salvaging.
  void add_lost(const std::string& name, const std::string& reason);
  [[nodiscard]] Checkpoint take_whole();

 private:
  class Parser;

  Location folder_;
  Limits limits_;
  bool salvages_;
  TensorsOfShard tensors_of_shard_;
  std::unordered_map<std::string, const std::string*> shard_of_tensor_;
  std::vector<std::string> custom_keys_;
  std::set<std::string> globals_;
  Checkpoint whole_;
};

}  // namespace tensorctl
