// What one rank's pickle holds of a DTensor or a ShardedTensor, and where in the whole tensor that lies.
#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "formats/pytorch/tensor_rebuilder.h"
#include "tensorctl/error.h"

namespace tensorctl::pytorch {

struct RankPiece {
  Tensor values;
  Shape start;
};

struct RankPieces {
  /// The dtype and the full shape, with a storage that fails when it is read.
  Tensor whole;
  /// Only those with elements.
  std::vector<RankPiece> pieces{};
  /// Set where they are no boxes of the whole, such as the terms of a sum.
  std::optional<Error> problem{};
};

using SeenNodes = std::unordered_set<const pickle::Node*>;

[[nodiscard]] bool is_distributed_tensor(const pickle::Node& node);

/// Also accounts for the tensors of ranks in its mesh, of which `seen` remembers the nodes.
/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] RankPieces read_rank_pieces(const pickle::Node& node, TensorRebuilder& rebuilder, const Limits& limits,
                                          SeenNodes& seen);

}  // namespace tensorctl::pytorch
