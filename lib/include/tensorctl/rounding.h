// What became of floats that were put into fewer bits.
#pragma once

#include <cstdint>
#include <string>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// The error that storing or casting floats in fewer bits caused.
struct Rounding {
  std::uint64_t tensors = 0;
  double max_abs = 0;
  /// The tensor in which max_abs occurs.
  std::string max_abs_tensor{};
  /// The L2 norm of the error over that of the values.
  double relative_l2 = 0;
  /// Nonzero values that became zero.
  std::uint64_t flushed_to_zero = 0;
};

/// A float tensor that was left as it was, though 16 bits were asked for.
struct KeptTensor {
  std::string name{};
  std::string reason{};
};

}  // namespace tensorctl
