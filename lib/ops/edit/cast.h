#pragma once

#include "formats/kit/output_format.h"
#include "tensorctl/convert.h"

namespace tensorctl {

/// Changes the checkpoint's weights to `target`, keeping ties and views, and adds what that cost to the report.
/// Quantization state, bookkeeping, and the optimizer state beside weights stay as they are.
/// Reads the tensors once to measure the error. Throws Error: invalid_argument, lossy (a value overflows).
void cast_checkpoint(Checkpoint& checkpoint, DType target, const SaveOptions& options, ConvertReport& report,
                     const OutputFormat& format);

}  // namespace tensorctl
