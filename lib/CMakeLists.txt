include(${PROJECT_SOURCE_DIR}/cmake/ReaderSources.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  core/*.cpp io/*.cpp codec/*.cpp native/*.cpp formats/*.cpp exchange/*.cpp ops/*.cpp reader/*.cpp c_api/*.cpp)
tensorctl_pick_reader_sources(reader_sources "${sources}")
list(REMOVE_ITEM sources ${reader_sources})
set(public_headers $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

# The reader's sources are compiled once, and put into both static libraries.
set(codec_sources ${reader_sources})
list(FILTER codec_sources INCLUDE REGEX "^codec/")
list(REMOVE_ITEM reader_sources ${codec_sources})
foreach(part IN ITEMS codec reader)
  add_library(tensorctl_${part}_objects OBJECT ${${part}_sources})
  tensorctl_target_defaults(tensorctl_${part}_objects)
  target_include_directories(tensorctl_${part}_objects PRIVATE include .)
  target_link_libraries(tensorctl_${part}_objects PRIVATE
    Threads::Threads tensorctl_deps::reader_zstd ${header_only_dependencies})
  list(APPEND reader_objects $<TARGET_OBJECTS:tensorctl_${part}_objects>)
endforeach()
# Apps count the reader's bytes, and the loops over values are all in codec/.
target_compile_options(tensorctl_reader_objects PRIVATE $<$<CONFIG:Release>:-O2>)
set_property(SOURCE core/version.cpp PROPERTY COMPILE_DEFINITIONS TENSORCTL_VERSION="${PROJECT_VERSION}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  set_property(SOURCE codec/xxh3/avx2.cpp PROPERTY COMPILE_OPTIONS -mavx2)
  # GCC 12.2 warns inside its own intrinsics.
  set_property(SOURCE codec/xxh3/avx512.cpp PROPERTY COMPILE_OPTIONS -mavx512f -Wno-uninitialized)
endif()

# tensorctl::reader: static, with the C++ and the C API.
add_library(tensorctl_reader STATIC ${reader_objects})
add_library(tensorctl::reader ALIAS tensorctl_reader)
tensorctl_target_defaults(tensorctl_reader)
set_target_properties(tensorctl_reader PROPERTIES EXPORT_NAME reader)
target_include_directories(tensorctl_reader PUBLIC ${public_headers})
target_link_libraries(tensorctl_reader PRIVATE Threads::Threads tensorctl_deps::reader_zstd)
target_link_options(tensorctl_reader INTERFACE LINKER:${reader_linker_flags})
foreach(library IN LISTS cxx_runtime)
  target_link_libraries(tensorctl_reader INTERFACE $<$<LINK_LANGUAGE:C>:${library}>)
endforeach()

# tensorctl::c: shared, and exports the C API alone. The rest comes from the archive, which gives only what is used.
add_library(tensorctl_c SHARED $<FILTER:$<TARGET_OBJECTS:tensorctl_reader_objects>,INCLUDE,objects.dir/.*c_api>)
add_library(tensorctl::c ALIAS tensorctl_c)
set_target_properties(tensorctl_c PROPERTIES EXPORT_NAME c LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(tensorctl_c INTERFACE ${public_headers})
target_link_libraries(tensorctl_c PRIVATE tensorctl_reader)
if(APPLE)
  target_link_options(tensorctl_c PRIVATE LINKER:-exported_symbol,_tensorctl_*)
else()
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map)
  target_link_options(tensorctl_c PRIVATE LINKER:--version-script=${exports})
  set_property(TARGET tensorctl_c PROPERTY LINK_DEPENDS ${exports})
endif()

if(TENSORCTL_READER_ONLY)
  return()
endif()

# tensorctl::tensorctl: static, with everything.
include(${PROJECT_SOURCE_DIR}/cmake/Schemas.cmake)
add_library(tensorctl STATIC ${sources} ${reader_objects})
add_library(tensorctl::tensorctl ALIAS tensorctl)
tensorctl_target_defaults(tensorctl)
target_include_directories(tensorctl PUBLIC ${public_headers} PRIVATE .)
target_sources(tensorctl PRIVATE $<TARGET_OBJECTS:tensorctl_schema>)
target_link_libraries(tensorctl PRIVATE protobuf::libprotobuf-lite Threads::Threads)
foreach(dependency IN LISTS header_only_dependencies ITEMS tensorctl_schema)
  target_link_libraries(tensorctl PRIVATE $<BUILD_INTERFACE:${dependency}>)
endforeach()
foreach(library IN LISTS linked_dependencies)
  target_link_libraries(tensorctl PRIVATE tensorctl_deps::${library})
endforeach()
