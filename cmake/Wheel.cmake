# What goes into a wheel besides the package's Python files: the extension, the command and their shared libraries.
install(TARGETS tensorctl_python LIBRARY DESTINATION tensorctl COMPONENT python)
install(TARGETS tensorctl_cli RUNTIME DESTINATION tensorctl/bin COMPONENT python)
install(FILES _tensorctl_command.py DESTINATION . COMPONENT python)
if(TENSORCTL_NOTICES)
  install(FILES ${TENSORCTL_NOTICES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
endif()

if(TENSORCTL_PORTABLE OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

set_property(TARGET tensorctl_python PROPERTY INSTALL_RPATH "$ORIGIN/lib")
set_property(TARGET tensorctl_cli PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
foreach(target tensorctl_python tensorctl_cli)
  # RPATH, unlike RUNPATH, also serves the libraries when they look for each other.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR libraries
    MODULES "$<TARGET_FILE:tensorctl_python>" EXECUTABLES "$<TARGET_FILE:tensorctl_cli>"
    PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.")
  foreach(library IN LISTS libraries)
    # A wheel cannot hold links, so the file itself takes the name that is asked for.
    get_filename_component(name "${library}" NAME)
    get_filename_component(file "${library}" REALPATH)
    file(INSTALL "${file}" DESTINATION "${CMAKE_INSTALL_PREFIX}/tensorctl/lib" RENAME "${name}")
  endforeach()
]] COMPONENT python)
