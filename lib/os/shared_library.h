// Libraries that are loaded at run time, and stay loaded.
#pragma once

namespace tensorctl::os {

/// Null if it does not load, as always in a static program.
[[nodiscard]] void* load_shared_library(const char* posix_name, const char* windows_name);

using AnyFunction = void (*)();

/// Null if the library lacks it.
[[nodiscard]] AnyFunction find_function(void* library, const char* name);

}  // namespace tensorctl::os
