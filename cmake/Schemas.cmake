# The target tensorctl_schema: the generated code of every schema under proto/.
set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
file(GLOB_RECURSE schemas CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/proto/tensorctl/v1/*.proto)

add_library(tensorctl_schema OBJECT)
foreach(schema IN LISTS schemas)
  file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR}/proto ${schema})
  string(REGEX REPLACE "\\.proto$" "" stem ${generated_dir}/${relative})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR}/proto --cpp_out=${generated_dir} ${relative}
    DEPENDS ${schema}
    VERBATIM)
  target_sources(tensorctl_schema PRIVATE ${stem}.pb.cc)
endforeach()
set_target_properties(tensorctl_schema PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_features(tensorctl_schema PUBLIC cxx_std_20)
target_include_directories(tensorctl_schema SYSTEM PUBLIC ${generated_dir})
target_link_libraries(tensorctl_schema PUBLIC protobuf::libprotobuf-lite)
