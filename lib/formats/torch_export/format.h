// The .pt2 archives of torch.export.
#pragma once

#include "formats/kit/format.h"

namespace tensorctl::torch_export {

[[nodiscard]] Format describe_format();

}  // namespace tensorctl::torch_export
