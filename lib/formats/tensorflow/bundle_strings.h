// Strings in a bundle: a varint length for each, a CRC of the lengths, then all the bytes.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tensorctl/limits.h"
#include "tensorctl/storage.h"

namespace tensorctl::tensorflow {

struct StoredStrings {
  StoragePtr bytes;
  std::uint64_t count = 0;
  /// Unmasked, and empty where it is not to be checked.
  std::optional<std::uint32_t> crc;
  /// The file to name in errors.
  std::string label;
};

/// The storage of a string tensor. The lengths are read now, for its size, and the rest on first use.
/// Whatever is wrong with the data file shows only then.
[[nodiscard]] StoragePtr decoded_strings(StoredStrings stored, const Limits& limits);

struct EncodedStrings {
  std::string bytes;
  std::uint32_t crc = 0;
};

[[nodiscard]] EncodedStrings encode_strings(std::span<const std::string> strings);

}  // namespace tensorctl::tensorflow
