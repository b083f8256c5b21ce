// The header of a GGUF file: its metadata and its list of tensors.
#pragma once

#include <vector>

#include "formats/kit/input_format.h"

namespace tensorctl::gguf {

struct TensorInfo {
  /// Without a storage.
  Tensor tensor;
  /// From the start of the data.
  std::uint64_t offset = 0;
};

/// Everything before the data.
struct Header {
  bool is_big_endian = false;
  /// A map, in the order of the file.
  Value metadata;
  std::vector<TensorInfo> tensors;
  std::uint64_t byte_size = 0;
};

/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Header read_header(const Input& input);

}  // namespace tensorctl::gguf
