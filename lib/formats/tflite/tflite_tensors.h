// The constants of a model, with their quantization.
#pragma once

#include "formats/tflite/flat_table.h"

namespace tensorctl::tflite {

/// Null where the tensor has no scales. Throws Error: corrupt, limit.
[[nodiscard]] std::shared_ptr<const Quantization> read_quantization(PagedFile& file, const FlatTable& described);

/// Gives `tensor` its dtype, its shape and the values in `buffer`, which may be null. Only strings are read at once.
/// Throws Error: corrupt, unsupported, limit.
void read_constant(PagedFile& file, const FlatTable& described, const StoragePtr& buffer, const Limits& limits,
                   Tensor& tensor);

}  // namespace tensorctl::tflite
