// JSON as a tree of values. It is read as Python's json reads it.
#pragma once

#include <string_view>

#include "tensorctl/limits.h"
#include "tensorctl/storage.h"
#include "tensorctl/value.h"

namespace tensorctl {

/// An object is a Map with text keys, in order. Takes NaN and Infinity. Throws Error: corrupt, limit.
[[nodiscard]] Value parse_json_tree(std::string_view json, const Limits& limits);

/// The same for all of a file or a member, which may start with a byte order mark.
[[nodiscard]] Value read_json_tree(const Storage& bytes, const Limits& limits);

}  // namespace tensorctl
