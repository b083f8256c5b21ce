// Finds and changes places in a metadata tree by their paths, which are those of for_each_leaf().
#pragma once

#include <string_view>

#include "tensorctl/convert.h"
#include "tensorctl/value.h"

namespace tensorctl {

/// The object's state as a copy of its own, which may be changed. Null if it has none.
[[nodiscard]] Value* own_state(Object& object);

[[nodiscard]] bool holds_references(const Value& tree);
/// True for a map whose keys are all paths into a model, even those without a tensor, such as "_extra_state".
[[nodiscard]] bool is_state_dict(const Value& value);
/// True for an entry that was saved beside the object, and is no part of it.
[[nodiscard]] bool is_attached(const MapEntry& entry);

/// Leaves what lies under `path`, which may end inside dotted keys, as "encoder" does in {"encoder.bias": ...}, and
/// the attached entries. Returns the old path of the value that held it.
std::string keep_subtree(Value& tree, const std::string& path);

/// The key may have spaces around it, and end in ":TYPE". Returns a warning where a new key looks like a mistyped one.
/// Throws Error: invalid_argument.
std::string apply_setting(Value& tree, const Setting& given);

/// Removes an entry of a map. Throws Error: not_found, invalid_argument (it holds tensors).
void remove_setting(Value& tree, const std::string& key);

/// Null unless the whole path leads somewhere.
[[nodiscard]] Value* find_at_path(Value& tree, std::string_view path);

/// ` (did you mean "x"?)` among the paths of the leaves, or nothing.
[[nodiscard]] std::string suggest_path(const Value& tree, std::string_view path);

}  // namespace tensorctl
