#pragma once

#include "tensorctl/convert.h"

namespace tensorctl {

/// Changes the checkpoint's floats to `target`, keeping ties and views, and adds what that cost to the report.
/// Reads the tensors once to measure the error. Throws Error: invalid_argument, lossy (a value overflows).
void cast_checkpoint(Checkpoint& checkpoint, DType target, const SaveOptions& options, ConvertReport& report);

}  // namespace tensorctl
