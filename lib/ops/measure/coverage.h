// What a verdict on a checkpoint does not cover.
#pragma once

#include <vector>

#include "tensorctl/checkpoint.h"
#include "tensorctl/selection.h"

namespace tensorctl {

/// What the reader left unread, and the tensors that salvaging left out.
[[nodiscard]] std::vector<Unread> unread_parts(const Origin& origin);

/// True where the selection lists tensors by their exact names, and `selected` has them all. Any other selection may
/// also mean tensors in the unread data, whose names nobody knows.
[[nodiscard]] bool names_only_read_tensors(const Selection& selection, const Checkpoint& selected);

}  // namespace tensorctl
