// A checkpoint that several processes wrote: a .tckpt file from each, and an index that commits the set.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/tensor.h"
#include "tensorctl/value.h"

namespace tensorctl::rank_set {

inline constexpr std::string_view index_extension = ".tcset";
inline constexpr std::string_view index_name = "index.tcset";
/// An empty file that tells an unfinished first save from an empty folder, before any rank has finished.
inline constexpr std::string_view marker_name = "incomplete.tcset";

struct RankFile {
  std::string name{};
  std::uint64_t byte_size = 0;
  std::uint64_t manifest_checksum = 0;
};

struct SetPiece {
  std::uint32_t file = 0;
  std::string tensor{};
  Shape start{};
  Shape shape{};
};

struct SetEntry {
  std::string name{};
  /// Text and integers.
  std::vector<Value> path{};
  /// Empty for a value that is not a tensor. It lies in the metadata of its one piece's file, under `name`.
  std::optional<DType> dtype{};
  Shape shape{};
  std::vector<SetPiece> pieces{};
};

struct SetIndex {
  std::vector<RankFile> files{};
  std::vector<SetEntry> entries{};
};

[[nodiscard]] bool starts_as_index(std::string_view head);
[[nodiscard]] std::string encode_index(const SetIndex& index);
/// Also checks that the pieces of each tensor tile it. Throws Error: corrupt, unsupported, limit.
[[nodiscard]] SetIndex decode_index(const Storage& file, const Limits& limits);

/// A name that no earlier save has used, so that the files of that save stay whole until the index is replaced.
[[nodiscard]] std::string fresh_file_name(std::uint32_t rank);
[[nodiscard]] bool is_rank_file_name(std::string_view name);
/// What tells this .tckpt file from any other.
[[nodiscard]] RankFile identify(std::string name, const Storage& file);

}  // namespace tensorctl::rank_set
