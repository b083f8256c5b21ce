// Writing BigDL models.
#pragma once

#include "formats/kit/output_format.h"

namespace tensorctl::bigdl {

extern const OutputFormat output_format;

/// Writes a model, with a separate weight file if it would be longer than `largest_file`.
void write_model(const Checkpoint& checkpoint, const Output& output, std::uint64_t largest_file);

}  // namespace tensorctl::bigdl
