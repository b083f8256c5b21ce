#pragma once

#include "formats/kit/format.h"

namespace tensorctl {

/// Throws an Error that says what a file is, when it is no checkpoint that we read.
[[noreturn]] void fail_unrecognised(const Input& input);

/// The same for a folder that holds no weights under a name that we know.
[[noreturn]] void fail_empty_folder(const std::filesystem::path& folder);

}  // namespace tensorctl
