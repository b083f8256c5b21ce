// Finds the rank in a name, and the one set of files that a folder stands for.
#include "formats/pytorch/ranks/rank_names.h"

#include <algorithm>

#include "core/ascii.h"
#include "formats/kit/file_names.h"
#include "formats/pytorch/torch_file.h"
#include "io/read_hints.h"

namespace tensorctl::pytorch {
namespace {

constexpr std::string_view world_size_word = "_world_size_";

bool has_torch_ending(std::string_view name) {
  return name.ends_with(".pt") || name.ends_with(".pth") || name.ends_with(".bin") || name.ends_with(".ckpt");
}

/// Under data parallelism each rank may save a whole model under such a name.
bool holds_pieces(const Location& file) {
  try {
    return !read_whole_file(open_input(file, {})).pieces.empty();
  } catch (const Error& error) {
    if (is_network_error(error)) throw;
    return false;
  }
}

}  // namespace

std::optional<RankName> find_rank_name(std::string_view name) {
  constexpr std::string_view word = "rank";
  const std::size_t word_at = has_torch_ending(name) ? lower_case(name).rfind(word) : std::string_view::npos;
  if (word_at == std::string_view::npos) return std::nullopt;
  const std::size_t begin = name.find_first_not_of("-_=", word_at + word.size());
  const std::size_t end = name.find_first_not_of("0123456789", begin);
  const std::string_view before = name.substr(0, begin);
  const std::optional<std::uint32_t> rank = find_number_between(name, before, name.substr(end));
  if (!rank) return std::nullopt;
  RankName found{std::string(before), std::string(name.substr(end)), *rank};
  if (const std::size_t size_at = before.rfind(world_size_word); size_at != std::string_view::npos)
    found.world_size = find_number_between(before.substr(size_at), world_size_word, "_rank_");
  return found;
}

bool is_rank_training_state(std::string_view name) {
  return (name.starts_with("optim") || name.starts_with("extra_state")) && find_rank_name(name);
}

std::optional<Location> find_first_rank(const Folder& folder) {
  if (!folder.exists) {
    const Location first = folder.place.beside(folder.place.name() + "_rank_0.pt");
    return find_rank_name(first.name()).value_or(RankName()).world_size && first.is_file() ? std::optional(first)
                                                                                           : std::nullopt;
  }
  if (folder.has_conventional_weights || folder.has_index) return std::nullopt;
  std::optional<RankName> lowest;
  std::string lowest_name;
  for (const std::string& name : folder.names) {
    std::optional<RankName> found = is_rank_training_state(name) ? std::nullopt : find_rank_name(name);
    if (!found || name.starts_with('.')) continue;
    if (lowest && !lowest->is_of_same_set(*found)) return std::nullopt;
    if (lowest && lowest->rank <= found->rank) continue;
    lowest = std::move(found);
    lowest_name = name;
  }
  if (!lowest || !(lowest->world_size || holds_pieces(folder.place / lowest_name))) return std::nullopt;
  return folder.place / lowest_name;
}

}  // namespace tensorctl::pytorch
