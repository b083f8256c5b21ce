// What the catalog knows of DeepSpeed, and what becomes of a rank's file that is named alone.
#include "formats/deepspeed/format.h"

#include "core/fail.h"
#include "formats/deepspeed/save_folder.h"
#include "formats/deepspeed/zero_reader.h"
#include "formats/pytorch/torch_file.h"

namespace tensorctl::deepspeed {
namespace {

bool probe(const Input& input) {
  if (!find_rank_file(input.place.name()) || input.options.as_first_release) return false;
  return input.stands_for_folder || pytorch::starts_as_torch_file(input.head);
}

Checkpoint open_lone_file(const Input& input, const RankFile& file) {
  const Location tag = input.place.folder();
  std::optional<Unread> others;
  if (file.rank && !input.is_folder_part) {
    others =
        refuse_lone_piece(input,
                          file.is_optimizer ? "DeepSpeed's ZeRO has flattened the weights and cut them across ranks"
                                            : "under DeepSpeed's ZeRO stage 3 it holds no values of the weights",
                          tag);
  }
  Checkpoint checkpoint = pytorch::open_torch_file(input);
  if (others) checkpoint.origin.unread.push_back(std::move(*others));
  if (const Value* shapes = checkpoint.metadata.find("param_shapes");
      !file.rank && shapes != nullptr && !shapes->is_null()) {
    checkpoint.origin.notes.push_back(
        text("this is DeepSpeed's copy of the weights in the training dtype; for those in f32, name the folder {}",
             quote(tag.label())));
  }
  return checkpoint;
}

Checkpoint open(const Input& input) {
  if (input.stands_for_folder) return read_zero_checkpoint(input);
  return open_lone_file(input, find_rank_file(input.place.name()).value_or(RankFile()));
}

bool is_optimizer_file(std::string_view name) { return find_rank_file(name).value_or(RankFile()).is_optimizer; }

const InputFormat input_format{.name = "deepspeed",
                               .evidence = Evidence::name,
                               .probe = probe,
                               .open = open,
                               .find_entry = find_first_model_file,
                               .sort_subfolders = sort_tags};

}  // namespace

Format describe_format() { return {.readers = {&input_format}, .is_training_state = is_optimizer_file}; }

}  // namespace tensorctl::deepspeed
