// Hands tensors to other libraries without a copy. Include DLPack's own header to look inside these types.
#pragma once

#include "tensorctl/reader.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace tensorctl {

/// For DLPack 1.0 and later, flagged as read-only. The values stay valid until the receiver calls the deleter.
/// Throws Error (unsupported) for a dtype that DLPack lacks.
[[nodiscard]] DLManagedTensorVersioned* to_dlpack(TensorData tensor);

/// The same for receivers from before DLPack 1.0. It has no read-only flag, and writing to a mapping crashes.
[[nodiscard]] DLManagedTensor* to_legacy_dlpack(TensorData tensor);

/// From the members of a DLDataType. Throws Error: unsupported.
[[nodiscard]] DType dtype_from_dlpack(std::uint8_t code, std::uint8_t bits, std::uint16_t lanes);

}  // namespace tensorctl
