include(${CMAKE_CURRENT_LIST_DIR}/FindDependency.cmake)

find_package(Threads REQUIRED)
tensorctl_find(dlpack HEADER dlpack/dlpack.h)
tensorctl_find(fmt HEADER fmt/core.h)
tensorctl_find(highway HEADER hwy/highway.h)
tensorctl_find(json HEADER nlohmann/json.hpp)
tensorctl_find(protozero HEADER protozero/pbf_reader.hpp)
tensorctl_find(utfcpp HEADER utf8cpp/utf8.h)
tensorctl_find(xxhash_header HEADER xxhash.h)
set(header_only_dependencies dlpack fmt highway json protozero utfcpp xxhash_header)
list(TRANSFORM header_only_dependencies PREPEND tensorctl_deps::)

set(reader_zstd_names zstd)
if(TENSORCTL_STATIC_ZSTD)
  list(PREPEND reader_zstd_names libzstd.a)
endif()
tensorctl_find(reader_zstd HEADER zstd.h LIBRARY ${reader_zstd_names})

if(NOT TENSORCTL_READER_ONLY)
  find_package(Protobuf REQUIRED)
  # Only its header: the library is loaded at the first URL.
  tensorctl_find(curl_header HEADER curl/curl.h)
  tensorctl_find(deflate HEADER libdeflate.h LIBRARY deflate)
  tensorctl_find(md HEADER md5.h LIBRARY md)
  tensorctl_find(re2 HEADER re2/re2.h LIBRARY re2)
  tensorctl_find(snappy HEADER snappy-c.h LIBRARY snappy)
  tensorctl_find(z HEADER zlib.h LIBRARY z)
  tensorctl_find(zstd HEADER zstd.h LIBRARY zstd)
  # What the whole library links besides protobuf. Each target is named after its library.
  set(linked_dependencies deflate md re2 snappy z zstd)
endif()

# What a C program must add to link a static C++ library.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+.*|m)$")
list(REMOVE_DUPLICATES cxx_runtime)

# What an app links the static reader with. Its folders also hold code for writing, which would double what it adds.
# Debian's libzstd.a goes into a shared library only if its symbols are hidden there.
set(reader_linker_flags --gc-sections,--exclude-libs=libzstd.a)
if(APPLE)
  set(reader_linker_flags -dead_strip)
endif()
