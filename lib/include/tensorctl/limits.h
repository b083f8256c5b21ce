// The limits on reading.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "tensorctl/needs_cxx20.h"

namespace tensorctl {

/// Caps on what a file may make us do. Each is far above what real models need, and the caller can raise it.
/// Going past one throws Error with the code `limit`.
struct Limits {
  /// A manifest, header, pickle or shard index, all of which are held in memory.
  std::uint64_t max_index_bytes = std::uint64_t{1} << 30;
  std::uint64_t max_tensors = 20'000'000;
  std::uint64_t max_rank = 64;
  std::uint64_t max_name_bytes = std::uint64_t{1} << 16;
  /// Levels of metadata inside metadata, or of graphs inside graphs.
  std::uint64_t max_nesting = 200;
  /// Values in the metadata tree and in graph attributes.
  std::uint64_t max_values = 20'000'000;
  /// The decoded size of one chunk of a native file.
  std::uint64_t max_chunk_bytes = std::uint64_t{16} << 20;
  /// The memory that a pickle may fill by referring to the same values again and again.
  std::uint64_t max_repeated_bytes = std::uint64_t{128} << 20;
  /// The bases behind an incremental checkpoint.
  std::uint64_t max_bases = 64;
  /// How many times the size of its files an operation may read from a checkpoint, as strides, sparse shapes, shared
  /// references and compression expand them. Files count as at least 16 MiB, so 16 GiB is always allowed.
  std::uint64_t max_expansion = 1024;
};

/// For data that the program made itself, or that was already checked when it was loaded.
inline constexpr Limits no_limits{UINT64_MAX, UINT32_MAX - 1, UINT64_MAX, UINT64_MAX, UINT64_MAX,
                                  UINT64_MAX, UINT32_MAX,     UINT64_MAX, UINT64_MAX, UINT64_MAX};

inline constexpr auto named_limits = std::to_array<std::pair<std::string_view, std::uint64_t Limits::*>>({
    {"max_index_bytes", &Limits::max_index_bytes},
    {"max_tensors", &Limits::max_tensors},
    {"max_rank", &Limits::max_rank},
    {"max_name_bytes", &Limits::max_name_bytes},
    {"max_nesting", &Limits::max_nesting},
    {"max_values", &Limits::max_values},
    {"max_chunk_bytes", &Limits::max_chunk_bytes},
    {"max_repeated_bytes", &Limits::max_repeated_bytes},
    {"max_bases", &Limits::max_bases},
    {"max_expansion", &Limits::max_expansion},
});
static_assert(sizeof(Limits) == named_limits.size() * sizeof(std::uint64_t), "every limit needs a name here");

}  // namespace tensorctl
