# For any Linux with glibc 2.28 or later. tools/dev release fills the two folders.
get_filename_component(build ${CMAKE_CURRENT_LIST_DIR}/../../build ABSOLUTE)
set(CMAKE_C_COMPILER ${build}/portable-tools/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${build}/portable-tools/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
list(PREPEND CMAKE_PREFIX_PATH ${build}/portable-libraries)

# Nothing may come from this system, whose glibc is newer.
set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
set(CMAKE_IGNORE_PREFIX_PATH / /usr ${build}/portable-tools)
set(ENV{PKG_CONFIG_LIBDIR} ${build}/portable-libraries/lib/pkgconfig)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
set(Protobuf_LIBRARY ${build}/portable-libraries/lib/libprotobuf-lite.a CACHE FILEPATH "")

# Hidden, the bundled libraries cannot clash with other copies in the same process.
set(flags "-static-libstdc++ -Wl,--gc-sections,--exclude-libs=ALL,--as-needed,-z,relro")
set(CMAKE_EXE_LINKER_FLAGS_INIT "${flags} -static-libgcc -pie")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${flags} -static-libgcc -Wl,-z,defs")
# Python ends some threads by unwinding them, which takes the system's own libgcc.
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${flags}")
