// Tensor values that are kept in the repeated fields of a protobuf message.
#pragma once

#include <string>
#include <vector>

#include "containers/protobuf/wire_file.h"
#include "core/values/typed_values.h"

namespace tensorctl {

/// A repeated field of numbers, packed or not, in any number of runs.
struct NumberField {
  ByteRange message{};
  std::uint32_t number = 0;
  WireType type = WireType::varint;
  /// The low bytes of each number that make up an element.
  std::size_t width = 0;
  bool is_boolean = false;
};

enum class MissingNumbers : std::uint8_t {
  refused,
  /// TensorFlow's rule: the last value repeats, none at all means zeros, and a surplus is ignored.
  repeat_last,
};

/// Reads the field if it holds varints.
[[nodiscard]] std::uint64_t count_numbers(WireFile& file, const NumberField& field);

/// `count` elements, decoded on demand. Throws Error (corrupt) for a wrong count, which with varints may show only
/// when the storage is read.
[[nodiscard]] StoragePtr decoded_numbers(WireFile& file, const NumberField& field, std::uint64_t count,
                                         MissingNumbers missing = MissingNumbers::refused);

[[nodiscard]] std::vector<std::string> repeated_strings(WireFile& file, ByteRange message, std::uint32_t number);

/// The storage of a string tensor.
[[nodiscard]] StoragePtr string_storage(const std::vector<std::string>& strings);

}  // namespace tensorctl
