set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(schema tensorctl/v1/checkpoint)
file(MAKE_DIRECTORY ${generated_dir})
add_custom_command(
  OUTPUT ${generated_dir}/${schema}.pb.cc ${generated_dir}/${schema}.pb.h
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR}/proto --cpp_out=${generated_dir} ${schema}.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/${schema}.proto
  VERBATIM)
add_library(tensorctl_schema STATIC ${generated_dir}/${schema}.pb.cc)
set_target_properties(tensorctl_schema PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_features(tensorctl_schema PUBLIC cxx_std_20)
target_include_directories(tensorctl_schema SYSTEM PUBLIC ${generated_dir})
target_link_libraries(tensorctl_schema PUBLIC protobuf::libprotobuf-lite)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS core/*.cpp io/*.cpp codec/*.cpp native/*.cpp formats/*.cpp ops/*.cpp)
add_library(tensorctl STATIC ${sources})
add_library(tensorctl::tensorctl ALIAS tensorctl)
tensorctl_target_defaults(tensorctl)
target_include_directories(tensorctl PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> PRIVATE .)
target_link_libraries(tensorctl PRIVATE
  tensorctl_schema Threads::Threads
  tensorctl_deps::fmt tensorctl_deps::highway tensorctl_deps::json tensorctl_deps::protozero
  tensorctl_deps::xxhash tensorctl_deps::zstd
  tensorctl_deps::zlib tensorctl_deps::deflate tensorctl_deps::snappy tensorctl_deps::re2)
set_property(SOURCE core/version.cpp PROPERTY COMPILE_DEFINITIONS TENSORCTL_VERSION="${PROJECT_VERSION}")
if(TENSORCTL_HAVE_XXH_DISPATCH)
  set_property(SOURCE codec/checksum.cpp PROPERTY COMPILE_DEFINITIONS TENSORCTL_HAVE_XXH_DISPATCH)
endif()
