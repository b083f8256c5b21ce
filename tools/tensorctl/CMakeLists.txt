# Each file of the HTML report becomes a string in report_files.h. Editing one runs CMake again.
file(GLOB report_files CONFIGURE_DEPENDS report/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${report_files})
set(report_strings "")
foreach(file IN LISTS report_files)
  get_filename_component(name ${file} NAME)
  string(MAKE_C_IDENTIFIER ${name} name)
  file(READ ${file} content)
  string(APPEND report_strings "inline constexpr std::string_view ${name} = R\"embedded(${content})embedded\";\n")
endforeach()
configure_file(report_files.h.in generated/report_files.h @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tensorctl_cli ${sources})
set_target_properties(tensorctl_cli PROPERTIES OUTPUT_NAME tensorctl)
tensorctl_target_defaults(tensorctl_cli)
target_include_directories(tensorctl_cli PRIVATE .)
target_include_directories(tensorctl_cli SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(tensorctl_cli PRIVATE tensorctl::tensorctl tensorctl_deps::cli11)
# The command only parses flags and prints, and at full optimisation it would be the slowest part to compile.
target_compile_options(tensorctl_cli PRIVATE $<$<CONFIG:Release>:-O1>)

include(GNUInstallDirs)
if(NOT CMAKE_CROSSCOMPILING)
  set(share ${CMAKE_CURRENT_BINARY_DIR}/share)
  file(MAKE_DIRECTORY ${share})
  add_custom_command(TARGET tensorctl_cli POST_BUILD
    COMMAND tensorctl_cli man > tensorctl.1
    COMMAND tensorctl_cli completions bash > tensorctl
    COMMAND tensorctl_cli completions zsh > _tensorctl
    COMMAND tensorctl_cli completions fish > tensorctl.fish
    WORKING_DIRECTORY ${share})
  install(FILES ${share}/tensorctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${share}/tensorctl DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES ${share}/_tensorctl DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
  install(FILES ${share}/tensorctl.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
endif()
