// The index of a bundle: a LevelDB table of keys in byte order.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "tensorctl/limits.h"
#include "tensorctl/storage.h"

namespace tensorctl::tensorflow {

using Table = std::map<std::string, std::string, std::less<>>;

[[nodiscard]] bool ends_as_table(const Storage& file);

/// Checks the CRC of every block. Throws Error: corrupt, limit.
[[nodiscard]] Table read_table(const Storage& file, const Limits& limits);

[[nodiscard]] std::string encode_table(const Table& table);

}  // namespace tensorctl::tensorflow
