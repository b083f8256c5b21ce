// A .pt2 archive: for each program its graph in JSON, its weights and its constants.
#pragma once

#include "formats/kit/input.h"

namespace tensorctl::torch_export {

[[nodiscard]] bool is_export_archive(const Input& input);

/// Where there are several programs, each one's name leads those of its tensors.
/// Throws Error: corrupt, unsupported, limit.
[[nodiscard]] Checkpoint read_export_archive(const Input& input);

}  // namespace tensorctl::torch_export
