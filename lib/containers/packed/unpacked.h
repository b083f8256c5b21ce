// Compressed streams, unpacked as they are read.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tensorctl/limits.h"
#include "tensorctl/storage.h"

namespace tensorctl {

enum class Packing : std::uint8_t {
  zstd,
  /// Deflate behind the header of zlib or of gzip.
  zlib,
};

/// By the first bytes of a file.
[[nodiscard]] std::optional<Packing> find_packing(std::string_view head);

/// As much as `head` gives, up to `most_bytes`, for a probe. Empty if it is damaged.
[[nodiscard]] std::string unpack_head(std::string_view head, Packing packing, std::size_t most_bytes);

/// A stream that must yield `byte_size` bytes, and is read forwards in bounded memory. Its checksum, if it has one, is
/// checked when its end is read, and by confirm_reads(). `label` is the file to name in errors.
[[nodiscard]] StoragePtr unpacked(StoragePtr packed, Packing packing, std::uint64_t byte_size, std::string label);

/// All of a stream. Nothing if it has more than `most_bytes`. Throws Error: corrupt.
[[nodiscard]] std::optional<std::string> unpack_whole(const Storage& packed, Packing packing, std::uint64_t most_bytes);

/// All of a stream of unknown size, for a reader that must seek. A large one goes into a temporary file.
/// Throws Error: corrupt, limit (max_expansion), io.
[[nodiscard]] StoragePtr unpack_for_seeking(const Storage& packed, Packing packing, const Limits& limits,
                                            const std::string& label);

/// The same for a storage that can only be read forwards. Any other is returned as it is.
[[nodiscard]] StoragePtr seekable(StoragePtr bytes, const std::string& label);

}  // namespace tensorctl
