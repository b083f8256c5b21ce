// An item without OCDBT, in which each key is the path of a file.
#pragma once

#include "formats/kit/input.h"
#include "formats/orbax/stored_values.h"

namespace tensorctl::orbax {

/// The files in the item's subfolders, which are also added to `origin`. Throws Error: io.
[[nodiscard]] StoredValues list_plain_values(const Location& item, const LoadOptions& options, Origin& origin);

}  // namespace tensorctl::orbax
