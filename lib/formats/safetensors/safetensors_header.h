// The JSON header of a safetensors file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/tensor.h"
#include "tensorctl/value.h"

namespace tensorctl::safetensors {

struct Entry {
  std::string name;
  DType dtype = DType::f32;
  Shape shape{};
  /// Counted from the end of the header.
  ByteRange range{};
};

struct Header {
  std::vector<Entry> entries;
  Value metadata;
};

/// Checks each entry by itself, and that no key repeats. Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Header parse_header(std::string_view json, const Limits& limits);

}  // namespace tensorctl::safetensors
