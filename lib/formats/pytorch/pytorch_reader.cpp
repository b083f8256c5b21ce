// Sends a file to the reader of single files, or to that of distributed checkpoints.
#include "formats/pytorch/pytorch_reader.h"

#include "formats/pytorch/distributed/distributed.h"
#include "formats/pytorch/records.h"
#include "formats/pytorch/torch_file.h"
#include "formats/pytorch/torch_names.h"

namespace tensorctl::pytorch {
namespace {

bool probe_torch_file(const Input& input) { return starts_as_torch_file(input.head); }

std::optional<Location> find_torch_entry(const Folder& folder) {
  const std::optional<Location> unzipped = find_unzipped_pickle(folder);
  return unzipped ? unzipped : find_distributed_index(folder);
}

Checkpoint open_torch_file(const Input& input) {
  if (is_distributed_index(input)) return open_distributed(input);
  Unpickled result;
  TorchFile file = read_torch_file(input, "", result);
  result.checkpoint.metadata = std::move(file.tree);
  std::vector<SourceFile>& files = result.checkpoint.origin.files;
  files.insert(files.begin(), std::move(file.source));
  return std::move(result).finish();
}

}  // namespace

const InputFormat input_format{.name = format_name,
                               .evidence = Evidence::container,
                               .probe = probe_torch_file,
                               .open = open_torch_file,
                               .find_entry = find_torch_entry};

}  // namespace tensorctl::pytorch
