// TensorStore's OCDBT: a B+tree of keys, whose values lie in the nodes or in data files.
#pragma once

#include "formats/kit/input.h"
#include "formats/orbax/stored_values.h"

namespace tensorctl::orbax {

inline constexpr std::string_view manifest_magic = "\x0c\xdb\x3a\x2a";

/// The latest version of the store. Checks the CRC of each node, and adds the files to `origin`.
/// Throws Error: corrupt, not_found (a file with a node), unsupported, limit.
[[nodiscard]] StoredValues read_ocdbt(const Input& manifest, Origin& origin);

}  // namespace tensorctl::orbax
