// Checks a staged output before it replaces anything.
#pragma once

#include "io/location.h"
#include "tensorctl/checkpoint.h"
#include "tensorctl/save_options.h"

namespace tensorctl {

/// Opens what was just written, and holds every tensor against `expected`, bit for bit. `output` names it in errors.
/// Throws Error: corrupt, and what reading throws.
void read_back(const Location& written, const Location& output, const Checkpoint& expected, const SaveOptions& options);

/// Only opens it, and counts its tensors. Throws Error: corrupt, and what loading throws.
void require_it_opens(const Location& written, const Location& output, std::size_t tensor_count);

/// False for every ordinary checkpoint. True where its index could be past one of `limits` in some format.
[[nodiscard]] bool may_pass_limits(const Checkpoint& checkpoint, const Limits& limits);
/// Opens it under `limits`. Throws Error: limit.
void require_within_limits(const Location& written, const Location& output, const Limits& limits);

}  // namespace tensorctl
