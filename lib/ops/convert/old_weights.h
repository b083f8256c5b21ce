// Finds the older weights that an output replaces, or that would be opened in its place.
#pragma once

#include "ops/convert/own_inputs.h"

namespace tensorctl {

/// The files to replace or remove, each entry before its parts. Inputs are never among them: one that hides the output
/// gets a warning. Throws Error (invalid_argument) where the output would be hidden by something else that may not go.
[[nodiscard]] std::vector<Location> find_old_weights(const Destination& destination, const Origin& origin,
                                                     bool is_sharded, OwnInputs& inputs,
                                                     std::vector<std::string>& warnings);

/// True if the output's folder is meant to open as the output, or would by its name.
[[nodiscard]] bool stands_for_folder(const Destination& destination);

}  // namespace tensorctl
