// Reading a tensor's values, whatever its layout.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// The tensor's values as row-major little-endian bytes, produced on demand: strides are gathered, the conjugate and
/// negate flags applied, and a sparse tensor made dense. Never null. For a plain tensor it is a range of its storage,
/// so Storage::find_mapped() gives the values without a copy where the file allows it.
[[nodiscard]] StoragePtr content_of(const Tensor& tensor);

/// Reads and verifies all of content_of(tensor). `into` must have the tensor's byte_size().
/// Throws Error: invalid_argument, corrupt, not_found, io.
void read_into(const Tensor& tensor, MutableBytes into);

/// Throws Error (invalid_argument) unless the tensor has this dtype.
void require_dtype(const Tensor& tensor, DType dtype);

/// The values in row-major order. T must match the dtype; use cast() first where it does not.
template <class T>
[[nodiscard]] std::vector<T> read_values(const Tensor& tensor) {
  require_dtype(tensor, dtype_of<T>());
  std::vector<T> values(tensor.element_count());
  read_into(tensor, std::as_writable_bytes(std::span(values)));
  return values;
}

[[nodiscard]] std::vector<std::string> read_strings(const Tensor& tensor);

/// A lazy row-major copy of a float tensor in another float dtype, rounded to nearest even. A value that is too large
/// becomes infinite, or NaN in a dtype without infinities. Throws Error: unsupported.
[[nodiscard]] Tensor cast(const Tensor& tensor, DType dtype);

}  // namespace tensorctl
