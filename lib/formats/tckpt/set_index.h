// A checkpoint that several processes wrote: a .tckpt file from each, and an index that commits the set.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/rank_set_index.h"
#include "tensorctl/tensor.h"
#include "tensorctl/value.h"

namespace tensorctl::rank_set {

[[nodiscard]] bool starts_as_index(std::string_view head);
[[nodiscard]] std::string encode_index(const SetIndex& index);
/// Also checks that the pieces of each tensor tile it. Throws Error: corrupt, unsupported, limit.
[[nodiscard]] SetIndex decode_index(const Storage& file, const Limits& limits);

/// Null if that rank wrote no tensor.
[[nodiscard]] const RankFile* find_file_of_rank(const SetIndex& index, std::uint32_t rank);
/// What tells this .tckpt file from any other.
[[nodiscard]] RankFile identify(std::string name, const Storage& file);

}  // namespace tensorctl::rank_set
