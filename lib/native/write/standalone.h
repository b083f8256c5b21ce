// Rewrites an incremental file so that it needs no base.
#pragma once

#include "io/opener.h"

namespace tensorctl::native {

/// Replaces `file` atomically by `content`, compressed, and keeps its owner and time. `before` is its status from
/// before `content` was opened. Throws Error, and then the file is untouched.
void rewrite_standalone(const Location& file, const Checkpoint& content, const FileStatus& before, const Opener& opener,
                        unsigned threads);

}  // namespace tensorctl::native
