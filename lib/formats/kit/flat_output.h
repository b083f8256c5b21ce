// For writers of formats that hold a flat list of dense tensors.
#pragma once

#include <string_view>
#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/loss.h"

namespace tensorctl {

/// Throws Error (unsupported), naming the tensor.
[[noreturn]] void fail_dtype(const Tensor& tensor, std::string_view format);

/// Adds the loss of sharing, if any tensors share memory, and of placements. Throws Error (unsupported) for a
/// quantized tensor, whose integers mean nothing without their scales.
void check_flat_tensors(const Checkpoint& checkpoint, std::string_view format, std::vector<Loss>& losses);

/// Adds the loss of whatever the metadata holds besides tensors, for an output that keeps none of it.
void check_no_metadata(const Checkpoint& checkpoint, std::string_view format, std::vector<Loss>& losses);

}  // namespace tensorctl
