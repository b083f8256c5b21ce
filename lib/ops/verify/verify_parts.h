// Verifies all that lies below a model folder.
#pragma once

#include "catalog/folder/open_folder.h"
#include "tensorctl/verify.h"

namespace tensorctl {

/// `whole` is what the folder opened as, and `report` has the result for that.
void verify_parts(const Checkpoint& whole, const VerifyOptions& options, VerifyReport& report);

/// For a folder that does not open, because of `cause`. Where that is only that it holds several checkpoints, each is
/// verified. Otherwise it throws `cause`.
void verify_parts_without_main(const ModelFolder& model, const Error& cause, const VerifyOptions& options,
                               VerifyReport& report);

}  // namespace tensorctl
