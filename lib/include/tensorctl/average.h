// The mean of checkpoints.
#pragma once

#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/selection.h"

namespace tensorctl {

struct AverageOptions {
  /// One for each checkpoint, divided by their sum. They may be negative. Empty means equal weights.
  std::vector<double> weights{};
  /// A pattern must match in at least one checkpoint.
  Selection selection{};
  unsigned threads = 0;
};

/// The mean of checkpoints with the same names and shapes. It is lazy, so convert() writes it in bounded memory.
/// Sums are in f64, and are rounded to the dtype in the first checkpoint. Integer, bool and string tensors, the graph
/// and the metadata are those of the first. Its ties are kept unless the tied values differ in another checkpoint.
/// origin.notes says what was not averaged, and origin.warnings names LoRA factors, whose mean is not the mean update.
/// Reading a mean that overflows its dtype throws Error (lossy).
/// Throws Error: invalid_argument, not_found, unsupported (quantized weights), and what reading throws.
[[nodiscard]] Checkpoint average(std::vector<Checkpoint> checkpoints, const AverageOptions& options = {});

}  // namespace tensorctl
