// The checksum of TensorFlow's bundles.
#pragma once

#include <cstdint>

#include "tensorctl/storage.h"

namespace tensorctl::tensorflow {

/// CRC-32C (Castagnoli), with the CPU's instruction where there is one.
[[nodiscard]] std::uint32_t crc32c(Bytes bytes);
[[nodiscard]] std::uint32_t portable_crc32c(Bytes bytes);
/// The CRC of two runs of bytes, one after the other.
[[nodiscard]] std::uint32_t combine_crc32c(std::uint32_t first, std::uint32_t second, std::uint64_t second_size);

/// A CRC as TensorFlow stores it, and back.
[[nodiscard]] std::uint32_t masked(std::uint32_t crc);
[[nodiscard]] std::uint32_t unmasked(std::uint32_t stored);

}  // namespace tensorctl::tensorflow
