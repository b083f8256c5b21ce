// Verifies one checkpoint that is open.
#pragma once

#include "tensorctl/verify.h"

namespace tensorctl {

/// Adds its tensors, its bytes and what is wrong with it to the report, and sets the status.
void verify_checkpoint(const Checkpoint& checkpoint, const VerifyOptions& options, VerifyReport& report);

[[nodiscard]] VerifyStatus status_for(const Error& error);

}  // namespace tensorctl
