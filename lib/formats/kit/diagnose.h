// Says what a file or a folder is, when it is no checkpoint that we read.
#pragma once

#include "formats/kit/file_names.h"
#include "formats/kit/input_format.h"

namespace tensorctl {

/// Throws an Error that says what a file is, when it is no checkpoint that we read.
[[noreturn]] void fail_unrecognised(const Input& input, NameKind promised);

}  // namespace tensorctl
