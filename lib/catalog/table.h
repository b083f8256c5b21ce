#pragma once

#include <span>

#include "formats/kit/format.h"

namespace tensorctl {

/// In the order to probe them.
[[nodiscard]] std::span<const InputFormat* const> all_input_formats();

}  // namespace tensorctl
