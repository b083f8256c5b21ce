include(CheckCXXSymbolExists)
include(CMakePushCheckState)

# Finds a dependency by its header and library, since not every distribution ships its CMake files.
# Makes the target tensorctl_deps::NAME.
function(tensorctl_find name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;LIBRARY" "")
  add_library(tensorctl_deps::${name} INTERFACE IMPORTED)
  find_path(TENSORCTL_${name}_INCLUDE_DIR ${arg_HEADER} REQUIRED)
  target_include_directories(tensorctl_deps::${name} INTERFACE ${TENSORCTL_${name}_INCLUDE_DIR})
  if(arg_LIBRARY)
    find_library(TENSORCTL_${name}_LIBRARY ${arg_LIBRARY} REQUIRED)
    target_link_libraries(tensorctl_deps::${name} INTERFACE ${TENSORCTL_${name}_LIBRARY})
  endif()
endfunction()

find_package(Threads REQUIRED)
find_package(Protobuf REQUIRED)
tensorctl_find(fmt HEADER fmt/core.h)
tensorctl_find(highway HEADER hwy/highway.h)
tensorctl_find(json HEADER nlohmann/json.hpp)
tensorctl_find(protozero HEADER protozero/pbf_reader.hpp)
tensorctl_find(xxhash HEADER xxhash.h LIBRARY xxhash)
tensorctl_find(zstd HEADER zstd.h LIBRARY zstd)

cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_LIBRARIES tensorctl_deps::xxhash)
check_cxx_symbol_exists(XXH3_64bits_withSeed_dispatch xxh_x86dispatch.h TENSORCTL_HAVE_XXH_DISPATCH)
cmake_pop_check_state()
