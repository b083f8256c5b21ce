#pragma once

#include "formats/format.h"

namespace tensorctl {

/// Throws an Error that says what a file is, when it is no checkpoint that we read.
[[noreturn]] void fail_unrecognised(const Input& input);

}  // namespace tensorctl
