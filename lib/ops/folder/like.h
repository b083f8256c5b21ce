// Holds a checkpoint against the weights of the model whose companions it is to get.
#pragma once

#include "tensorctl/convert.h"

namespace tensorctl {

/// Leaves out the tied copies that `model` does not store. Any other difference in names or shapes is a `files` loss
/// where that is allowed, and otherwise throws Error (invalid_argument).
void fit_to_model(Checkpoint& checkpoint, const Checkpoint& model, const ConvertOptions& options,
                  ConvertReport& report);

/// The float dtype with the most bytes.
[[nodiscard]] std::optional<DType> find_main_float_dtype(const Checkpoint& checkpoint);

}  // namespace tensorctl
