// Finds and changes places in a metadata tree by their paths, which are those of for_each_leaf().
#pragma once

#include <string_view>

#include "tensorctl/convert.h"
#include "tensorctl/value.h"

namespace tensorctl {

/// The object's state as a copy of its own, which may be changed. Null if it has none.
[[nodiscard]] Value* own_state(Object& object);

/// What lies under `path`, which may end inside dotted keys, as "encoder" does in {"encoder.bias": ...}.
[[nodiscard]] Value subtree_at(Value tree, std::string_view path);

/// Throws Error: invalid_argument.
void apply_setting(Value& tree, const Setting& setting);

}  // namespace tensorctl
