// Recognises a rank's file by its name and by the placements of its tensors.
#include "formats/tckpt/lone_rank_file.h"

#include <algorithm>

#include "core/fail.h"
#include "formats/tckpt/set_index.h"

namespace tensorctl::rank_set {

void check_not_lone_rank_file(const Input& input, Checkpoint& checkpoint) {
  const std::span<const Tensor> tensors = checkpoint.tensors();
  const bool is_named_so = is_rank_file_name(input.place.name());
  // A rank gives each of its tensors a place, also the whole ones.
  const auto is_placed = [](const Tensor& tensor) { return tensor.placement != nullptr; };
  if (!is_named_so && !std::all_of(tensors.begin(), tensors.end(), is_placed)) return;
  const auto piece = std::find_if(tensors.begin(), tensors.end(), [](const Tensor& tensor) {
    return tensor.placement && tensor.placement->full_shape != tensor.shape;
  });
  if (piece == tensors.end()) return;
  const std::string why =
      text("{} is {} of {}", quote(piece->name), shape_text(piece->shape), shape_text(piece->placement->full_shape));
  checkpoint.origin.unread.push_back(is_named_so ? refuse_lone_piece(input, why)
                                                 : input.unread("the other pieces of its tensors; " + why, 0));
}

}  // namespace tensorctl::rank_set
