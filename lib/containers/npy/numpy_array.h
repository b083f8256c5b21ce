// NumPy's arrays, which both its own files and pickles hold.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tensorctl/tensor.h"

namespace tensorctl {

/// The name of a tensor that a file holds alone and without a name.
inline constexpr std::string_view lone_tensor_name = "tensor";

/// Marks a string tensor whose elements were bytes, not text.
[[nodiscard]] Residue numpy_bytes_residue();

struct NumpyType {
  DType dtype = DType::f32;
  /// NumPy's letter: 'f', 'U' ...
  char kind = 'f';
  std::uint64_t item_bytes = 0;
  bool is_big_endian = false;
};

/// For a descr such as "<f4". Nothing where no dtype matches.
[[nodiscard]] std::optional<NumpyType> find_numpy_type(std::string_view descr);
/// The little-endian descr of a number type.
[[nodiscard]] std::optional<std::string> find_numpy_descr(DType dtype);

/// A tensor over `data`, which must have the array's size. Only strings are read at once.
/// Throws Error: corrupt, limit.
[[nodiscard]] Tensor numpy_tensor(const NumpyType& type, Shape shape, bool is_fortran_order, const StoragePtr& data,
                                  const Limits& limits);

}  // namespace tensorctl
