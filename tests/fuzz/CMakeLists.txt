# A build of its own, with Clang, since the whole library must be instrumented. tests/fuzz/run makes it.
cmake_minimum_required(VERSION 3.22)
project(tensorctl_fuzz LANGUAGES CXX)

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(TENSORCTL_SANITIZERS address,undefined CACHE STRING "")
add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link)
add_subdirectory(${root} tensorctl EXCLUDE_FROM_ALL)

add_executable(fuzzer fuzzer.cpp)
tensorctl_target_defaults(fuzzer)
target_include_directories(fuzzer PRIVATE ${root}/lib ${root}/tests)
target_compile_definitions(fuzzer PRIVATE TENSORCTL_SOURCE_DIR="${root}")
target_link_libraries(fuzzer PRIVATE tensorctl::tensorctl)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
