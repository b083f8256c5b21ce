// Tells whether two storages hold the same bytes.
#pragma once

#include "tensorctl/storage.h"

namespace tensorctl {

/// Reads both as far as their first difference, in bounded memory.
[[nodiscard]] bool hold_same_bytes(const Storage& left, const Storage& right);

}  // namespace tensorctl
