tensorctl_find(cli11 HEADER CLI/CLI.hpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tensorctl_cli ${sources})
set_target_properties(tensorctl_cli PROPERTIES OUTPUT_NAME tensorctl)
tensorctl_target_defaults(tensorctl_cli)
target_link_libraries(tensorctl_cli PRIVATE tensorctl::tensorctl tensorctl_deps::cli11)
# It runs once and for a moment, and at full optimisation it is the slowest file to compile.
set_property(SOURCE command_line.cpp PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
