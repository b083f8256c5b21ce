// The parts of the zip format that its reader and writer share.
#pragma once

#include <cstdint>

#include "storage/checked_record.h"

namespace tensorctl::zip {

inline constexpr std::uint32_t local_header_mark = 0x04034b50;
inline constexpr std::uint32_t descriptor_mark = 0x08074b50;
inline constexpr std::uint32_t directory_entry_mark = 0x02014b50;
inline constexpr std::uint32_t end64_mark = 0x06064b50;
inline constexpr std::uint32_t end64_locator_mark = 0x07064b50;
inline constexpr std::uint32_t end_mark = 0x06054b50;

inline constexpr std::uint64_t local_header_bytes = 30;
inline constexpr std::uint64_t end64_bytes = 56;
inline constexpr std::uint16_t zip64_extra_id = 1;
/// In a 32-bit field, this says that the value is in the zip64 extra field.
inline constexpr std::uint32_t overflowed = 0xFFFFFFFF;

extern const CrcAlgorithm crc;

/// A raw deflate stream that must yield `byte_size` bytes. `member` names it in errors.
[[nodiscard]] StoragePtr inflated(StoragePtr packed, std::uint64_t byte_size, std::string file_label,
                                  std::string member);

}  // namespace tensorctl::zip
