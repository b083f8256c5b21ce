// Zig's headers for macOS leave this one empty if <cmath> comes before it.
#include <cfloat>

#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>
