// Committing a rank set.
#pragma once

#include "formats/tckpt/set_index.h"
#include "io/opener.h"

namespace tensorctl::rank_set {

/// See the function of this name in tensorctl/rank_set.h.
void commit(const Location& folder, const SetIndex& index, bool sync, const Opener& opener);

}  // namespace tensorctl::rank_set
