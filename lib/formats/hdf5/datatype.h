// The type and the shape of a dataset or an attribute.
#pragma once

#include "formats/hdf5/heaps.h"
#include "tensorctl/tensor.h"

namespace tensorctl::hdf5 {

struct Datatype {
  enum class Kind : std::uint8_t { number, fixed_string, variable_string, opaque };
  Kind kind = Kind::number;
  DType dtype = DType::u8;
  std::uint64_t element_bytes = 0;
  bool is_big_endian = false;
};

/// Throws Error: unsupported (no dtype of ours matches), corrupt.
[[nodiscard]] Datatype read_datatype(std::string_view message);

struct Dataspace {
  Shape shape{};
  /// How far each axis may grow. Negative for no end.
  Shape largest{};
  /// It has no elements, and no shape.
  bool is_null = false;
};

/// Throws Error: corrupt, limit.
[[nodiscard]] Dataspace read_dataspace(std::string_view message, const Limits& limits);

/// The elements of an array of either kind of string.
[[nodiscard]] std::vector<std::string> read_string_elements(std::string_view bytes, const Datatype& type,
                                                            GlobalHeaps& heaps);

}  // namespace tensorctl::hdf5
