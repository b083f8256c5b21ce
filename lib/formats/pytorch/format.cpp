// What the catalog knows of pytorch.
#include "formats/pytorch/format.h"

#include "formats/pytorch/attributes.h"
#include "formats/pytorch/distributed/distributed.h"
#include "formats/pytorch/pytorch_reader.h"
#include "formats/pytorch/ranks/rank_names.h"
#include "formats/pytorch/state_dict.h"
#include "formats/pytorch/write/pytorch_writer.h"

namespace tensorctl::pytorch {
namespace {

constexpr TreeHooks tree_hooks{move_attributes, names_outside_state_dicts, adopt_into_state_dicts};

}  // namespace

Format describe_format() {
  return {.readers = {&rank_file_format, &input_format},
          .writers = {&output_format},
          .endings = {{".bin"}, {".pt"}, {".pth"}, {".ckpt"}, {".distcp", NameKind::loose_weights}},
          .tree_hooks = &tree_hooks,
          .is_training_state = is_rank_training_state};
}

}  // namespace tensorctl::pytorch
