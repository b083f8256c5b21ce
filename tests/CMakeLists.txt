tensorctl_find(doctest HEADER doctest/doctest.h)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.cpp *_test.cpp)
add_executable(tensorctl_tests ${sources})
tensorctl_target_defaults(tensorctl_tests)
target_include_directories(tensorctl_tests PRIVATE . ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(tensorctl_tests PRIVATE tensorctl::tensorctl tensorctl_schema tensorctl_deps::doctest
  tensorctl_deps::json)
# The tests spend their time in the library, so compiling them quickly matters more than optimising them.
target_compile_options(tensorctl_tests PRIVATE -O0)
target_compile_definitions(tensorctl_tests PRIVATE
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  DOCTEST_CONFIG_USE_STD_HEADERS
  TENSORCTL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  TENSORCTL_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

# One CTest entry for each file, so that they run side by side.
list(FILTER sources INCLUDE REGEX "_test\\.cpp$")
foreach(source IN LISTS sources)
  file(RELATIVE_PATH relative ${CMAKE_CURRENT_SOURCE_DIR} ${source})
  string(REPLACE "_test.cpp" "" name ${relative})
  add_test(NAME ${name} COMMAND tensorctl_tests --source-file=*tests/${relative})
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()
