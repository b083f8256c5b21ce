# Static programs for Linux on x86-64, with musl.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(zig_target x86_64-linux-musl)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
set(CMAKE_EXE_LINKER_FLAGS_INIT -static)
# There is only the archive, and Zig's linker lacks the flag that would hide it.
set(TENSORCTL_STATIC_ZSTD OFF CACHE BOOL "" FORCE)
