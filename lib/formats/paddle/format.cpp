// Recognises PaddlePaddle's pickles, by their name or by a key near their end.
#include "formats/paddle/format.h"

#include "core/storages.h"
#include "formats/paddle/paddle_reader.h"
#include "formats/pytorch/torch_file.h"

namespace tensorctl::paddle {
namespace {

bool probe(const Input& input) {
  // The table under that key has two names for each tensor.
  constexpr std::uint64_t searched_bytes = 256 << 10;
  if (!pickle::starts_as_pickle(input.head) || input.options.as_first_release) return false;
  if (input.label.ends_with(".pdparams") || input.label.ends_with(".pdopt")) return true;
  if (input.head.find("numpy") == std::string::npos || input.file->is_sequential()) return false;
  const std::uint64_t tail = std::min(searched_bytes, input.file->size());
  return read_string(*input.file, input.file->size() - tail, tail).find(name_table_key) != std::string::npos;
}

const InputFormat input_format{.name = "paddle", .evidence = Evidence::contents, .probe = probe, .open = read_paddle};

}  // namespace

Format describe_format() {
  return {.readers = {&input_format},
          .endings = {{".pdparams", NameKind::loose_weights}, {".pdopt", NameKind::loose_weights}},
          .is_training_state = [](std::string_view name) { return name.ends_with(".pdopt"); }};
}

}  // namespace tensorctl::paddle
