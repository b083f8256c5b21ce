# macOS on arm64, from Linux.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
set(zig_target aarch64-macos)
include(${CMAKE_CURRENT_LIST_DIR}/zig.cmake)
# CMake insists on one of Apple's tools, which only installing would use.
set(CMAKE_INSTALL_NAME_TOOL /bin/false)
