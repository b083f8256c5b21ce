// What the index of a rank set says: which file each process wrote, and which pieces of each tensor lie in it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl::rank_set {

inline constexpr std::string_view index_extension = ".tcset";
inline constexpr std::string_view index_name = "index.tcset";
/// An empty file that tells an unfinished first save from an empty folder, before any rank has finished.
inline constexpr std::string_view marker_name = "incomplete.tcset";

struct RankFile {
  std::string name{};
  std::uint64_t byte_size = 0;
  std::uint64_t manifest_checksum = 0;
  /// Set it for a file that was saved with a base. An index that lists one has version 2, and sets it for all.
  bool may_have_base = false;
};

/// A file with a base keeps its own name under this key of its metadata, so that the index still knows it after it was
/// rewritten to stand alone.
inline constexpr std::string_view own_name_key = "tensorctl.file_name";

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

/// A name that no earlier save has used, so that the files of that save stay whole until the index is replaced.
[[nodiscard]] std::string fresh_file_name(std::uint32_t rank);
[[nodiscard]] bool is_rank_file_name(std::string_view name);

/// The tensor of an open rank file that the piece stands for. Both throw Error: corrupt.
[[nodiscard]] const Tensor& piece_in(const Checkpoint& rank, DType dtype, const SetPiece& piece);
[[nodiscard]] const Value& value_in(const Checkpoint& rank, std::string_view name);

}  // namespace tensorctl::rank_set
