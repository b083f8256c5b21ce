// Tells the weights of a training checkpoint from what is only there to resume the training.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tensorctl/tensor.h"
#include "tensorctl/value.h"

namespace tensorctl {

enum class Role : std::uint8_t {
  /// Parameters, buffers, their moving averages, and whatever is not recognised as something else.
  weights,
  /// What an optimizer keeps for each parameter, such as Adam's moments.
  optimizer,
  /// Step counters, learning rates, best scores, loss scales, and the states of random generators.
  bookkeeping,
};

[[nodiscard]] std::string_view to_string(Role role);

/// The role of each tensor, in order. It goes by the names that frameworks give and by the shape of the metadata tree,
/// which may be null. Reads no values.
[[nodiscard]] std::vector<Role> roles_of(std::span<const Tensor> tensors, const Value& metadata = {});

}  // namespace tensorctl
