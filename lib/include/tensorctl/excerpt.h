// A few of a tensor's values, to look at.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/tensor.h"
#include "tensorctl/value.h"

namespace tensorctl {

struct ExcerptOptions {
  /// NumPy's basic indexing, such as "0:4,:8", "-1,::2" or "...,0". Empty means the whole tensor.
  std::string slice{};
  /// Past 1000 elements, take only the first and last three along each axis, as NumPy prints them.
  bool summarise = true;
};

/// Some elements of a tensor.
struct Excerpt {
  DType dtype = DType::f32;
  /// Of the slice.
  Shape shape{};
  /// Of `values`. Along an axis where it is less than `shape`, half come from each end.
  Shape taken{};
  /// In row-major order. A complex number is a tuple of its parts, and a quantized one is its integer.
  std::vector<Value> values{};
};

/// Reads only the parts of the file that hold these elements, so a checksum over a whole record of more than 4 MiB,
/// as in a zip archive, is left to verify(). Throws Error: invalid_argument, unsupported, limit (over 2^22 values), and
/// what reading throws.
[[nodiscard]] Excerpt read_excerpt(const Tensor& tensor, const ExcerptOptions& options = {});

/// As NumPy prints an array. Safe for a terminal.
[[nodiscard]] std::string to_string(const Excerpt& excerpt);

}  // namespace tensorctl
