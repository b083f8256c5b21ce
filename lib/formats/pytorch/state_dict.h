// A whole module holds more tensors than its state dict lists. The reader marks those, and this finds them again.
#pragma once

#include <string>
#include <vector>

#include "tensorctl/checkpoint.h"

namespace tensorctl::pytorch {

/// The tensors that lie in a module and that its state_dict() would not list, in the checkpoint's order.
[[nodiscard]] std::vector<std::string> names_outside_state_dicts(const Checkpoint& checkpoint);

/// Makes them count as part of the state dicts.
void adopt_into_state_dicts(Checkpoint& checkpoint);

}  // namespace tensorctl::pytorch
