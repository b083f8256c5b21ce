// A storage with one CRC over all of its bytes.
#pragma once

#include <cstdint>
#include <string>

#include "tensorctl/storage.h"

namespace tensorctl {

struct CrcAlgorithm {
  std::uint32_t (*compute)(Bytes bytes);
  /// The CRC of two runs of bytes, one after the other.
  std::uint32_t (*combine)(std::uint32_t first, std::uint32_t second, std::uint64_t second_size);
};

/// A record with one CRC for all of its bytes. It may be read in any order and on many threads: the CRCs of the parts
/// are combined, and confirm_reads() reads what is left and gives the verdict. `record` is its name in errors.
[[nodiscard]] StoragePtr checked_record(const StoragePtr& source, const CrcAlgorithm& algorithm, std::uint32_t expected,
                                        std::string file_label, std::string record);

}  // namespace tensorctl
