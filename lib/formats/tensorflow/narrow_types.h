// TensorFlow gives each element of its 4-bit and 2-bit types a byte, and uses the low bits. Tensors here are packed.
#pragma once

#include "tensorctl/tensor.h"

namespace tensorctl::tensorflow {

[[nodiscard]] inline bool is_narrow(DType dtype) { return info(dtype).block_elements > 1; }
/// The dtype of the elements as TensorFlow stores them.
[[nodiscard]] inline DType stored_dtype(DType dtype) { return is_narrow(dtype) ? DType::u8 : dtype; }

/// Each gives back what it is given, where that is null or the dtype is not narrow.
[[nodiscard]] StoragePtr packed(StoragePtr stored, DType dtype);
[[nodiscard]] StoragePtr unpacked(StoragePtr content, DType dtype, std::uint64_t element_count);

}  // namespace tensorctl::tensorflow
