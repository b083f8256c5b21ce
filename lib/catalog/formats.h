// The table of formats, and what is looked up in it.
#pragma once

#include <span>

#include "formats/kit/format.h"

namespace tensorctl {

[[nodiscard]] std::span<const Format> all_formats();

/// In the order to probe them.
[[nodiscard]] std::span<const InputFormat* const> all_input_formats();
[[nodiscard]] std::span<const OutputFormat* const> all_output_formats();

/// In any letter case, with the dot. Null if no format has it.
[[nodiscard]] const OutputFormat* find_output_by_extension(std::string_view extension);

[[nodiscard]] std::span<const TreeHooks* const> all_tree_hooks();

}  // namespace tensorctl
