// Keeps a small storage in memory while it is being read.
#pragma once

#include "tensorctl/storage.h"

namespace tensorctl {

/// For a storage whose every read costs as much as reading all of it, as that of a small transpose does. It is held
/// from the first read to release_caches(). One of more than a few MiB comes back as it is.
[[nodiscard]] StoragePtr held_if_small(StoragePtr source);

}  // namespace tensorctl
