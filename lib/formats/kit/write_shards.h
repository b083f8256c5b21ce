// Writes the files of a set, side by side where that is faster.
#pragma once

#include <functional>
#include <span>

#include "formats/kit/output_format.h"

namespace tensorctl {

/// Stages the files in this order, and calls `write(index, sink, threads)` for each, perhaps for several at once.
/// `shards` has the tensors of each file.
void write_shards(std::span<const Key> files, std::span<const std::vector<const Tensor*>> shards, const Output& output,
                  const std::function<void(std::size_t, Sink&, unsigned)>& write);

}  // namespace tensorctl
