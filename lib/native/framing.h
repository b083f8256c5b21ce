// The bytes around the chunks and the manifest, which make a file one protobuf message.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "tensorctl/storage.h"

namespace tensorctl::native {

inline constexpr std::uint32_t format_version = 1;
inline constexpr std::string_view magic = "\x89TCKPT";
/// The magic field, then the version field.
inline constexpr std::size_t header_size = 2 + magic.size() + 5;
inline constexpr std::size_t trailer_size = 2 + 3 * sizeof(std::uint64_t) + magic.size();

/// The numbers of the fields of tensorctl.v1.File.
enum class FileField : std::uint8_t { signature = 1, version, data, padding, manifest, trailer };

struct Trailer {
  std::uint64_t manifest_offset = 0;
  std::uint64_t manifest_size = 0;
  /// XXH3-64 of the manifest, seeded with the version, so that a damaged version is not taken for a newer one.
  std::uint64_t checksum = 0;
};

[[nodiscard]] std::string encode_header(std::uint32_t version);
[[nodiscard]] std::string encode_trailer(const Trailer& trailer);
/// The tag and length that come before `byte_size` bytes.
[[nodiscard]] std::string field_prefix(FileField field, std::uint64_t byte_size);

/// Padding fields that take exactly `gap` bytes. No field is as short as one byte, so `gap` must not be 1.
[[nodiscard]] std::string encode_padding(std::uint64_t gap);
/// The largest gap that a file may have.
inline constexpr std::uint64_t largest_gap = 16385;

/// The padding and prefix to write at `position` so that `byte_size` bytes of data start at a multiple of `alignment`.
[[nodiscard]] std::string aligned_data_prefix(std::uint64_t position, std::uint64_t byte_size, std::uint64_t alignment);

}  // namespace tensorctl::native
