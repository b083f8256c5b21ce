// Sends a file to the reader of single files, or to that of distributed checkpoints.
#include "formats/pytorch/pytorch_reader.h"

#include "formats/pytorch/distributed/distributed.h"
#include "formats/pytorch/ranks/joined_ranks.h"
#include "formats/pytorch/ranks/rank_names.h"
#include "formats/pytorch/records.h"
#include "formats/pytorch/torch_file.h"
#include "formats/pytorch/torch_names.h"

namespace tensorctl::pytorch {
namespace {

bool probe_torch_file(const Input& input) { return starts_as_torch_file(input.head); }

std::optional<Location> find_torch_entry(const Folder& folder) {
  for (const auto find : {find_unzipped_pickle, find_distributed_index, find_first_rank}) {
    if (std::optional<Location> entry = find(folder)) return entry;
  }
  return std::nullopt;
}

Checkpoint open_file_or_index(const Input& input) {
  if (is_distributed_index(input)) return open_distributed(input);
  return open_torch_file(input);
}

}  // namespace

Checkpoint open_torch_file(const Input& input) {
  Unpickled result = read_whole_file(input);
  const bool is_of_ranks =
      !result.pieces.empty() ||
      (input.stands_for_folder && find_rank_name(input.place.name()).value_or(RankName()).world_size);
  Checkpoint checkpoint = is_of_ranks ? join_ranks(input, std::move(result)) : std::move(result).finish();
  checkpoint.origin.format = format_name;
  return checkpoint;
}

const InputFormat input_format{.name = format_name,
                               .evidence = Evidence::container,
                               .probe = probe_torch_file,
                               .open = open_file_or_index,
                               .find_entry = find_torch_entry};

}  // namespace tensorctl::pytorch
