// Changes the dtype of a checkpoint's weights.
#pragma once

#include "formats/kit/output_format.h"
#include "ops/edit/cast_meter.h"
#include "tensorctl/convert.h"

namespace tensorctl {

/// Changes the checkpoint's weights to `target`, keeping ties and views, and says in the report what it kept.
/// Quantization state, bookkeeping, and the optimizer state beside weights stay as they are.
/// Reads nothing: the meter learns the error as the tensors are read. Throws Error: invalid_argument, unsupported.
[[nodiscard]] CastMeter cast_checkpoint(Checkpoint& checkpoint, DType target, const SaveOptions& options,
                                        ConvertReport& report, const OutputFormat& format);

}  // namespace tensorctl
