// From a parsed pickle to named tensors and a metadata tree.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/pytorch/ranks/rank_pieces.h"
#include "formats/pytorch/tensor_rebuilder.h"
#include "tensorctl/checkpoint.h"

namespace tensorctl::pytorch {

/// What several pickles of one checkpoint add up to.
struct Unpickled {
  Checkpoint checkpoint;
  /// The Python attributes of dicts and of tensors, by their path. A state dict's `_metadata` is one.
  Map attributes;
  /// By name: what the file has of its distributed tensors. In the checkpoint those are whole, and cannot be read.
  std::map<std::string, RankPieces> pieces;
  /// The CRC that an archive gives for each storage.
  std::unordered_map<const Storage*, std::uint32_t> storage_crcs;

  /// Puts the attributes into the residue.
  [[nodiscard]] Checkpoint finish() &&;
};

/// Turns a pickle into a metadata tree, and adds its tensors to `into`, named by their paths below `path`. What it
/// cannot place goes in Origin::unread.
/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Value build_tree(const pickle::PicklePtr& pickle, const StorageSource& source, const std::string& path,
                               const Limits& limits, Unpickled& into);

}  // namespace tensorctl::pytorch
