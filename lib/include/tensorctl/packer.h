// Joins small tensors, so that an exchange between devices sends a few large messages instead of many tiny ones.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

struct PackOptions {
  /// A tensor of at most this size is small.
  std::uint64_t max_bytes = std::uint64_t{1} << 20;
  /// The most tensors in one pack.
  std::size_t max_groups = 16;
};

/// The tensors in one pack. They were at the positions from `first` on.
struct Pack {
  std::size_t first = 0;
  std::vector<Shape> shapes{};
  std::vector<std::string> names{};
};

/// By the device, and by the pack's position in that device's packed list.
using Packing = std::map<std::pair<std::size_t, std::size_t>, Pack>;

struct PackedTensors {
  /// For each device. A pack is a one-dimensional copy, in the place of its first tensor and under its name.
  std::vector<std::vector<Tensor>> lists{};
  Packing packing{};
};

/// Concatenates each run of two or more neighbouring small tensors of one dtype. Large tensors are left untouched, and
/// so are those that are more than plain numbers: sparse, quantized, placed, sub-byte and string tensors.
/// Throws Error (invalid_argument) unless the lists agree in length, dtypes, shapes and kinds.
[[nodiscard]] PackedTensors pack_small_tensors(std::span<const std::vector<Tensor>> lists,
                                               const PackOptions& options = {});

/// The original lists, as views of the packs. A pack may have been replaced by any tensor of as many elements, such as
/// the sum over the devices. Throws Error (invalid_argument) where the lists do not fit the packing.
[[nodiscard]] std::vector<std::vector<Tensor>> unpack_small_tensors(std::span<const std::vector<Tensor>> lists,
                                                                    const Packing& packing);

}  // namespace tensorctl
