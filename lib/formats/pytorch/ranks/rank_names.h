// The names of the files of a checkpoint for which each rank called torch.save.
#pragma once

#include <optional>
#include <string>

#include "formats/kit/input.h"

namespace tensorctl::pytorch {

/// "model_world_size_4_rank_1.pt", or "step9-rank01.pth".
struct RankName {
  /// What comes before and after the number of the rank, and is the same for all files of one set.
  std::string before{};
  std::string after{};
  std::uint32_t rank = 0;
  std::optional<std::uint32_t> world_size{};

  [[nodiscard]] bool is_of_same_set(const RankName& other) const {
    return before == other.before && after == other.after;
  }
};

[[nodiscard]] std::optional<RankName> find_rank_name(std::string_view name);

/// For the files of an optimizer, a scheduler and the like that lie beside the model's.
[[nodiscard]] bool is_rank_training_state(std::string_view name);

/// The file of the lowest rank, if the folder has one such set of a model, or if a prefix names one.
[[nodiscard]] std::optional<Location> find_first_rank(const Folder& folder);

}  // namespace tensorctl::pytorch
