// Between the components of a model as separate checkpoints, and as one whose names start with theirs.
#pragma once

#include <span>

#include "catalog/folder/parts.h"

namespace tensorctl {

/// Adds those that the checkpoint does not hold yet, where it stands for a whole folder. One that does not open is
/// unread.
void add_components(Checkpoint& checkpoint, std::span<const Part> parts);

/// The reverse, for a checkpoint without a main part. A component that has lost all of its tensors is left out.
/// Throws Error (invalid_argument) for a tensor whose name is that of no component.
[[nodiscard]] std::vector<Component> split_into_components(const Checkpoint& whole);

/// After a selection has taken `path`: where that is a component or lies in one, the checkpoint is now that component.
void narrow_to_component(Checkpoint& checkpoint, std::string_view path);

/// False for nothing, and for the mark that transformers puts in every safetensors file.
[[nodiscard]] bool has_settings(const Value& settings);

}  // namespace tensorctl
