include(${PROJECT_SOURCE_DIR}/cmake/Layers.cmake)

# The embedded reader is these layers whole, and these parts of others.
set(reader_layers os core cuda pipeline numeric codec storage reader c_api)
set(reader_part_of_io io/location.cpp io/store.cpp io/local/read/file_range.cpp io/local/read/regular_files.cpp)
set(reader_part_of_containers containers/json/*.cpp)
set(reader_part_of_native native/*.cpp native/read/*.cpp)
set(reader_part_of_formats formats/kit/diagnose.cpp formats/kit/file_names.cpp formats/kit/input.cpp
  formats/kit/shard_set.cpp formats/safetensors/safetensors_header.cpp formats/safetensors/safetensors_reader.cpp
  formats/safetensors/saved_offsets.cpp
  # An app links these only if it asks for GGUF.
  formats/gguf/gguf_header.cpp formats/gguf/gguf_keys.cpp formats/gguf/gguf_reader.cpp formats/kit/claimed_ranges.cpp)
if(WIN32)
  set(sources_for_other_systems os/posix.cpp core/globs.cpp)
else()
  set(sources_for_other_systems os/win32.cpp)
endif()
if(TENSORCTL_READER_ONLY)
  # The reader never calls it, and libc++ 14 cannot parse floats with from_chars.
  list(APPEND sources_for_other_systems core/values/typed_text.cpp)
endif()
# Apps count the reader's bytes, so only the layers that loop over values are optimised fully.
set(layers_with_hot_loops numeric codec)
set(layers_without_loops os cuda io reader c_api)
set(seldom_run_sources core/format.cpp formats/kit/claimed_ranges.cpp formats/kit/diagnose.cpp formats/kit/shard_set.cpp
  formats/gguf/gguf_keys.cpp formats/gguf/gguf_reader.cpp formats/safetensors/saved_offsets.cpp
  native/read/base_finder.cpp native/read/base_reader.cpp native/read/reader.cpp)

if(NOT TENSORCTL_READER_ONLY)
  include(${PROJECT_SOURCE_DIR}/cmake/Schemas.cmake)
  list(TRANSFORM linked_dependencies PREPEND tensorctl_deps:: OUTPUT_VARIABLE linked_targets)
endif()

# Each source is compiled once. The reader's objects go into both static libraries.
tensorctl_read_layers(layers)
list(REMOVE_ITEM layers python)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${layer}/*.cpp)
  list(REMOVE_ITEM sources ${sources_for_other_systems})
  set(reader_sources "")
  if(layer IN_LIST reader_layers)
    set(reader_target ${layer})
    set(reader_sources ${sources})
  elseif(reader_part_of_${layer})
    set(reader_target ${layer}_reading)
    file(GLOB reader_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${reader_part_of_${layer}})
  endif()
  if(reader_sources)
    tensorctl_add_layer(${reader_target} reader_objects ${reader_sources})
    target_link_libraries(tensorctl_layer_${reader_target} PRIVATE tensorctl_deps::reader_zstd)
    if(layer IN_LIST layers_without_loops)
      target_compile_options(tensorctl_layer_${reader_target} PRIVATE $<$<CONFIG:Release>:-Os>)
    elseif(NOT layer IN_LIST layers_with_hot_loops)
      target_compile_options(tensorctl_layer_${reader_target} PRIVATE $<$<CONFIG:Release>:-O2 -ftree-vectorize>
        # Split into hot and cold parts, each function would need two entries for unwinding.
        $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-fno-reorder-blocks-and-partition>)
    endif()
    list(REMOVE_ITEM sources ${reader_sources})
  endif()
  if(sources AND NOT TENSORCTL_READER_ONLY)
    tensorctl_add_layer(${layer} other_objects ${sources})
    target_link_libraries(tensorctl_layer_${layer} PRIVATE tensorctl_schema ${linked_targets})
  endif()
endforeach()

if(NOT TENSORCTL_READER_ONLY)
  target_link_libraries(tensorctl_layer_io PRIVATE tensorctl_deps::curl_header)
endif()
if(TENSORCTL_PORTABLE)
  target_compile_definitions(tensorctl_layer_io PRIVATE TENSORCTL_LINKS_CURL)
  foreach(name curl ssl crypto)
    find_library(TENSORCTL_static_${name}_LIBRARY lib${name}.a REQUIRED)
    list(APPEND linked_targets ${TENSORCTL_static_${name}_LIBRARY})
  endforeach()
endif()

set_property(SOURCE ${seldom_run_sources} PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

set_property(SOURCE c_api/to_cuda.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
set(public_headers $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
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
target_link_libraries(tensorctl_reader PRIVATE Threads::Threads tensorctl_deps::reader_zstd ${CMAKE_DL_LIBS})
target_link_options(tensorctl_reader INTERFACE LINKER:${reader_linker_flags})
foreach(library IN LISTS cxx_runtime)
  target_link_libraries(tensorctl_reader INTERFACE $<$<LINK_LANGUAGE:C>:${library}>)
endforeach()

# tensorctl::c: shared, and exports the C API alone. The rest comes from the archive, which gives only what is used.
add_library(tensorctl_c SHARED $<TARGET_OBJECTS:tensorctl_layer_c_api>)
add_library(tensorctl::c ALIAS tensorctl_c)
set_target_properties(tensorctl_c PROPERTIES EXPORT_NAME c LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION} SOVERSION 0)
target_include_directories(tensorctl_c INTERFACE ${public_headers})
target_link_libraries(tensorctl_c PRIVATE tensorctl_reader)
if(WIN32)
  # Windows has none of GCC's own libraries.
  target_link_options(tensorctl_c PRIVATE -static)
endif()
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
add_library(tensorctl STATIC ${reader_objects} ${other_objects} $<TARGET_OBJECTS:tensorctl_schema>)
add_library(tensorctl::tensorctl ALIAS tensorctl)
tensorctl_target_defaults(tensorctl)
target_include_directories(tensorctl PUBLIC ${public_headers})
target_link_libraries(tensorctl PRIVATE protobuf::libprotobuf-lite Threads::Threads ${linked_targets} ${CMAKE_DL_LIBS})
