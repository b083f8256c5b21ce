// Checks a download against the digests that the hub publishes, without fetching it again.
#pragma once

#include "io/location.h"
#include "tensorctl/verify.h"

namespace tensorctl {

/// `report` has the result of verifying `local` by itself. Throws Error: not_found, io.
void verify_against_published(const Location& local, const Location& published, const VerifyOptions& options,
                              VerifyReport& report);

}  // namespace tensorctl
