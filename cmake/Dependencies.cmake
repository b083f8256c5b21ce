# Finds what the build needs. docs/installing.md lists the same versions.
include(${CMAKE_CURRENT_LIST_DIR}/Requirements.cmake)

if(MSVC)
  message(FATAL_ERROR "tensorctl builds with GCC or Clang. An MSVC program can use the DLL that MinGW-w64 builds.")
elseif(WIN32 AND NOT TENSORCTL_READER_ONLY)
  message(FATAL_ERROR "Only the embedded reader builds for Windows. Pass -DTENSORCTL_READER_ONLY=ON.")
elseif(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  tensorctl_check_version(GCC "${CMAKE_CXX_COMPILER_VERSION}" 12 ${CMAKE_CXX_COMPILER})
elseif(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  tensorctl_check_version(Clang "${CMAKE_CXX_COMPILER_VERSION}" 14 ${CMAKE_CXX_COMPILER})
endif()

find_package(Threads REQUIRED)
# From 1.0 on, DLPack no longer has this macro.
tensorctl_require(dlpack DLPack 60 PACKAGE libdlpack-dev HEADER dlpack/dlpack.h
  VERSION_IN dlpack/dlpack.h KEYS DLPACK_VERSION)
tensorctl_require(fmt fmt 9.1 PACKAGE libfmt-dev HEADER fmt/core.h
  VERSION_IN fmt/base.h fmt/core.h KEYS "define FMT_VERSION" PACKED)
tensorctl_require(highway Highway 1.0.3 PACKAGE libhwy-dev HEADER hwy/highway.h
  VERSION_IN hwy/base.h hwy/highway.h KEYS "define HWY_MAJOR" "define HWY_MINOR" "define HWY_PATCH")
tensorctl_require(json nlohmann_json 3.11 PACKAGE nlohmann-json3-dev HEADER nlohmann/json.hpp
  VERSION_IN nlohmann/json.hpp nlohmann/detail/abi_macros.hpp KEYS JSON_VERSION_MAJOR JSON_VERSION_MINOR)
tensorctl_require(protozero protozero 1.7 PACKAGE libprotozero-dev HEADER protozero/pbf_reader.hpp
  VERSION_IN protozero/version.hpp KEYS PROTOZERO_VERSION_STRING)
set(utfcpp_version_files lib/cmake lib/*/cmake ../lib/cmake ../lib/*/cmake)
list(TRANSFORM utfcpp_version_files REPLACE "(.+)" "../\\1/utf8cpp/utf8cppConfigVersion.cmake")
tensorctl_require(utfcpp UTF8-CPP 3.2 PACKAGE libutfcpp-dev HEADER utf8/unchecked.h FOLDER utf8cpp
  VERSION_IN ${utfcpp_version_files} KEYS PACKAGE_VERSION)
tensorctl_require(xxhash_header xxHash 0.8.1 PACKAGE libxxhash-dev HEADER xxhash.h
  VERSION_IN xxhash.h KEYS "define XXH_VERSION_MAJOR" "define XXH_VERSION_MINOR" "define XXH_VERSION_RELEASE")
set(header_only_dependencies dlpack fmt highway json protozero utfcpp xxhash_header)
list(TRANSFORM header_only_dependencies PREPEND tensorctl_deps::)

set(reader_zstd_names zstd)
if(TENSORCTL_STATIC_ZSTD)
  list(PREPEND reader_zstd_names libzstd.a)
endif()
set(zstd_details zstd 1.5 PACKAGE libzstd-dev HEADER zstd.h
  VERSION_IN zstd.h KEYS "define ZSTD_VERSION_MAJOR" "define ZSTD_VERSION_MINOR")
tensorctl_require(reader_zstd ${zstd_details} LIBRARY ${reader_zstd_names})

if(NOT TENSORCTL_READER_ONLY)
  # From version 22 on, only protobuf's own file knows which parts of Abseil it needs.
  find_package(Protobuf CONFIG QUIET)
  if(NOT Protobuf_FOUND)
    find_package(Protobuf MODULE QUIET)
  endif()
  if(Protobuf_FOUND AND TARGET protobuf::libprotobuf-lite AND TARGET protobuf::protoc)
    get_target_property(protobuf_headers protobuf::libprotobuf-lite INTERFACE_INCLUDE_DIRECTORIES)
    tensorctl_check_version(protobuf "${Protobuf_VERSION}" 3.21 "${protobuf_headers}")
  else()
    tensorctl_note_missing("protobuf or protoc" "libprotobuf-dev;protobuf-compiler")
  endif()
  # Only its header, unless it is linked: the library is loaded at the first URL.
  tensorctl_require(curl_header libcurl 7.66 PACKAGE libcurl4-openssl-dev HEADER curl/curl.h
    VERSION_IN curl/curlver.h KEYS LIBCURL_VERSION)
  tensorctl_require(deflate libdeflate 1.10 PACKAGE libdeflate-dev HEADER libdeflate.h LIBRARY deflate
    VERSION_IN libdeflate.h KEYS LIBDEFLATE_VERSION_STRING)
  tensorctl_require(md libmd 1.0 PACKAGE libmd-dev HEADER md5.h LIBRARY md VERSION_IN pkgconfig/libmd.pc KEYS Version:)
  # Its releases have dates, which no file holds. Those from November 2020 on are libre2.so.9 or later.
  tensorctl_require(re2 RE2 9 PACKAGE libre2-dev HEADER re2/re2.h LIBRARY re2)
  tensorctl_require(snappy snappy 1.1 PACKAGE libsnappy-dev HEADER snappy-c.h LIBRARY snappy
    VERSION_IN snappy-stubs-public.h KEYS SNAPPY_MAJOR SNAPPY_MINOR)
  tensorctl_require(z zlib 1.2.11 PACKAGE zlib1g-dev HEADER zlib.h LIBRARY z VERSION_IN zlib.h KEYS ZLIB_VERSION)
  tensorctl_require(zstd ${zstd_details} LIBRARY zstd)
  # What the whole library links besides protobuf. Each target is named after its library.
  set(linked_dependencies deflate md re2 snappy z zstd)
endif()
if(TENSORCTL_BUILD_CLI)
  tensorctl_require(cli11 CLI11 2.1 PACKAGE libcli11-dev HEADER CLI/CLI.hpp VERSION_IN CLI/Version.hpp KEYS CLI11_VERSION)
endif()
if(TENSORCTL_BUILD_TESTS)
  tensorctl_require(doctest doctest 2.4 PACKAGE doctest-dev HEADER doctest/doctest.h
    VERSION_IN doctest/doctest.h KEYS DOCTEST_VERSION_MAJOR DOCTEST_VERSION_MINOR)
endif()
if(TENSORCTL_BUILD_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  if(NOT Python_FOUND)
    tensorctl_note_missing("Python 3.10 or later with its headers" python3-dev)
  endif()
endif()
tensorctl_report_requirements()

# What a C program must add to link a static C++ library.
set(cxx_runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER cxx_runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+.*|m)$")
list(REMOVE_DUPLICATES cxx_runtime)

# What an app links the static reader with. Its folders also hold code for writing, which would double what it adds.
# Debian's libzstd.a goes into a shared library only if its symbols are hidden there.
set(reader_linker_flags --gc-sections,--exclude-libs=libzstd.a)
if(APPLE)
  set(reader_linker_flags -dead_strip)
elseif(NOT CMAKE_EXECUTABLE_FORMAT STREQUAL ELF OR NOT TENSORCTL_STATIC_ZSTD)
  set(reader_linker_flags --gc-sections)
endif()
