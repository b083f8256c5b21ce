// Statistics of a run of values.
#pragma once

#include "tensorctl/statistics.h"

namespace tensorctl {

/// For a dtype that decodes_to_f64().
[[nodiscard]] Statistics summarise_elements(DType dtype, const std::byte* elements, std::size_t count);

}  // namespace tensorctl
