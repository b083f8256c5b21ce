#include "formats/pytorch/pytorch_reader.h"

#include "formats/common/zip_reader.h"
#include "formats/pytorch/distributed.h"
#include "formats/pytorch/torch_file.h"
#include "formats/pytorch/torch_names.h"

namespace tensorctl::pytorch {
namespace {

bool probe_torch_file(const Input& input) {
  return zip::starts_as_zip(input.head) || pickle::starts_as_pickle(input.head);
}

Checkpoint open_torch_file(const Input& input) {
  if (is_distributed_index(input)) return open_distributed(input);
  Unpickled result;
  TorchFile file = read_torch_file(input, "", result);
  result.checkpoint.metadata = std::move(file.tree);
  result.checkpoint.origin.files.push_back(std::move(file.source));
  return std::move(result).finish();
}

}  // namespace

const InputFormat input_format{
    .name = format_name, .probe = probe_torch_file, .open = open_torch_file, .find_entry = find_distributed_index};

}  // namespace tensorctl::pytorch
