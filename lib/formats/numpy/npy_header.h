// The header of a .npy file.
#pragma once

#include <string>
#include <string_view>

#include "tensorctl/tensor.h"

namespace tensorctl::numpy {

inline constexpr std::string_view magic = "\x93NUMPY";

struct Header {
  /// Empty for a structured array.
  std::string descr;
  bool is_fortran_order = false;
  Shape shape;
  std::uint64_t data_offset = 0;
};

/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Header read_header(const Storage& file, const Limits& limits);

/// Everything before the data, byte for byte as NumPy writes it.
[[nodiscard]] std::string header_bytes(std::string_view descr, const Shape& shape);

}  // namespace tensorctl::numpy
