// Stops a build in an older C++ with one line, instead of pages of errors. Every C++ header leads here first.
#pragma once

#if __cplusplus < 202002L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)
// A missing file is the one error that ends a compilation. After #error it would go on.
#include "tensorctl's C++ headers need C++20: compile with -std=c++20, or use the C API in <tensorctl/c_api.h>"
#endif
