set(TENSORCTL_READER_FILES ${CMAKE_CURRENT_BINARY_DIR}/reader-files CACHE PATH
  "The files that the reader's tests open. A reader-only build takes them from a whole build")

function(tensorctl_test_defaults target)
  tensorctl_target_defaults(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests/. ${PROJECT_SOURCE_DIR}/lib
    ${PROJECT_SOURCE_DIR}/lib/include)
  target_link_libraries(${target} PRIVATE tensorctl_deps::doctest tensorctl_deps::json tensorctl_deps::dlpack
    tensorctl_deps::fmt)
  # The tests spend their time in the library, so compiling them quickly matters more than optimising them.
  target_compile_options(${target} PRIVATE -O0)
  target_compile_definitions(${target} PRIVATE
    DOCTEST_CONFIG_SUPER_FAST_ASSERTS
    DOCTEST_CONFIG_USE_STD_HEADERS
    TENSORCTL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
    TENSORCTL_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 22)
    # There doctest would name its cases by their lines, which repeat within a unit.
    target_compile_definitions(${target} PRIVATE DOCTEST_COUNTER=__COUNTER__)
    target_compile_options(${target} PRIVATE -Wno-c2y-extensions)
  endif()
endfunction()

# One CTest entry for each file, so that they run side by side.
function(tensorctl_test_program target)
  add_executable(${target} ${ARGN})
  tensorctl_test_defaults(${target})
  list(FILTER ARGN INCLUDE REGEX "_test\\.cpp$")
  foreach(source IN LISTS ARGN)
    string(REPLACE "_test.cpp" "" name ${source})
    add_test(NAME ${name} COMMAND ${target} --source-file=*tests/${source})
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "test cases: +0 ")
  endforeach()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} support/*.cpp *_test.cpp)
set(reader_sources ${sources})
list(FILTER reader_sources INCLUDE REGEX "^reader/")
set(shared_sources support/main.cpp support/support.cpp support/every_feature.cpp)
list(REMOVE_ITEM sources ${reader_sources} ${shared_sources})

add_library(tensorctl_test_support STATIC ${shared_sources} reader/support/model.cpp)
tensorctl_test_defaults(tensorctl_test_support)
set_property(SOURCE reader/support/model.cpp
  PROPERTY COMPILE_DEFINITIONS TENSORCTL_READER_FILES="${TENSORCTL_READER_FILES}")

# The reader's tests link nothing but the reader. The linker drops the helpers that would need the whole library.
if(TENSORCTL_READER_ONLY)
  list(APPEND reader_sources numeric/difference_test.cpp numeric/kernels_test.cpp codec/planes_test.cpp)
endif()
tensorctl_test_program(tensorctl_reader_tests ${reader_sources} reader/support/allocations.cpp)
target_link_libraries(tensorctl_reader_tests PRIVATE tensorctl_test_support tensorctl::reader)
if(TENSORCTL_READER_ONLY)
  return()
endif()

add_executable(write_reader_files reader/support/write_files.cpp)
tensorctl_test_defaults(write_reader_files)
target_link_libraries(write_reader_files PRIVATE tensorctl_test_support tensorctl::tensorctl)
add_custom_command(OUTPUT ${TENSORCTL_READER_FILES}/compressed.tckpt COMMAND write_reader_files --minimal
  DEPENDS write_reader_files)
add_custom_target(reader_files DEPENDS ${TENSORCTL_READER_FILES}/compressed.tckpt)
add_dependencies(tensorctl_reader_tests reader_files)

tensorctl_test_program(tensorctl_tests ${sources})
target_link_libraries(tensorctl_tests PRIVATE tensorctl_test_support tensorctl::tensorctl tensorctl_schema)

# Whoever loads it first gets it in place of the real driver, by its name.
add_library(stand_in_driver SHARED cuda/stand_in_driver.cpp)
tensorctl_target_defaults(stand_in_driver)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)
add_dependencies(tensorctl_tests stand_in_driver)
