execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
# The stable ABI is used where the wheel asks for it.
nanobind_add_module(tensorctl_python STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
tensorctl_target_defaults(tensorctl_python)
target_include_directories(tensorctl_python PRIVATE ..)
target_link_libraries(tensorctl_python PRIVATE tensorctl::tensorctl)

# With the build's python/ folder on PYTHONPATH, the package works without being installed.
set(package ${PROJECT_BINARY_DIR}/python/tensorctl)
set_target_properties(tensorctl_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS tensorctl/*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/Wheel.cmake)
endif()
