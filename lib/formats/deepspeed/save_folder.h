// The files of a DeepSpeed save: a folder for each tag, and in it the files of the ranks.
#pragma once

#include <map>
#include <optional>

#include "formats/kit/input_format.h"

namespace tensorctl::deepspeed {

/// The text file that names the current tag.
inline constexpr std::string_view latest_name = "latest";

struct RankFile {
  bool is_optimizer = false;
  /// The data-parallel rank. Nothing for the one model file of stages 1 and 2.
  std::optional<std::uint32_t> rank{};
  std::uint32_t model_parallel_rank = 0;
};

/// What a name such as "bf16_zero_pp_rank_3_mp_rank_00_optim_states.pt" says.
[[nodiscard]] std::optional<RankFile> find_rank_file(std::string_view name);

/// The names in a tag's folder, by rank.
struct TagFiles {
  std::map<std::uint32_t, std::string> model;
  std::map<std::uint32_t, std::string> optimizer;
};

/// Throws Error: unsupported (model parallelism), corrupt (two saves in one folder).
[[nodiscard]] TagFiles sort_tag_files(std::span<const std::string> names);

/// For a save folder or a tag's folder. Throws Error (not_found) where `latest` or rank 0 leads nowhere.
[[nodiscard]] std::optional<Location> find_first_model_file(const Folder& folder);

[[nodiscard]] SubfolderKinds sort_tags(const Folder& folder);

}  // namespace tensorctl::deepspeed
