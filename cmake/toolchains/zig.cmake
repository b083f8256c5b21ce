# The Clang in Zig, which brings the C and C++ libraries of ${zig_target}. tools/dev makes the scripts that call it.
get_filename_component(zig ${CMAKE_CURRENT_LIST_DIR}/../../build/zig/bin ABSOLUTE)
set(CMAKE_C_COMPILER ${zig}/zig-cc)
set(CMAKE_CXX_COMPILER ${zig}/zig-c++)
set(CMAKE_AR ${zig}/zig-ar)
set(CMAKE_RANLIB ${zig}/zig-ranlib)
# Unless it optimises, Zig turns a sanitizer on.
set(CMAKE_C_FLAGS_INIT "-target ${zig_target} -fno-sanitize=undefined -g0")
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
