include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tensorctl)

# The file finds the rest from its own place, so that the installed tree can be moved.
function(tensorctl_install_pkg_config name description libraries)
  set(requires ${ARGN})
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(JOIN libraries " " libraries)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/package.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

tensorctl_install_pkg_config(tensorctl-c "The C API of the embedded reader, as a shared library" -ltensorctl_c)
if(TENSORCTL_BUILD_CLI)
  install(TARGETS tensorctl_cli)
endif()
if(TENSORCTL_NOTICES)
  install(FILES ${TENSORCTL_NOTICES} TYPE DOC)
endif()
if(TENSORCTL_PORTABLE)
  # The static libraries would be of use only with the compiler and the dependencies that built them.
  install(TARGETS tensorctl_c)
  install(FILES lib/include/tensorctl/c_api.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tensorctl)
  return()
endif()

install(DIRECTORY lib/include/ TYPE INCLUDE)
install(TARGETS tensorctl_reader tensorctl_c EXPORT reader-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT reader-targets NAMESPACE tensorctl:: DESTINATION ${package_dir})

list(TRANSFORM cxx_runtime PREPEND -l OUTPUT_VARIABLE runtime_flags)
list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE loader_flags)
set(zstd_flag -lzstd)
if(TENSORCTL_reader_zstd_LIBRARY MATCHES "libzstd\\.a$" AND NOT APPLE)
  set(zstd_flag -l:libzstd.a)
endif()
tensorctl_install_pkg_config(tensorctl-reader "The embedded reader for C++20 and C, as a static library"
  "-Wl,${reader_linker_flags};-ltensorctl_reader;${zstd_flag};${runtime_flags};${loader_flags};-pthread")

if(NOT TENSORCTL_READER_ONLY)
  install(TARGETS tensorctl EXPORT library-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT library-targets NAMESPACE tensorctl:: DESTINATION ${package_dir})
  install(DIRECTORY proto/tensorctl/v1 DESTINATION ${CMAKE_INSTALL_DATADIR}/tensorctl/proto/tensorctl)
  list(TRANSFORM linked_dependencies PREPEND -l OUTPUT_VARIABLE dependency_flags)
  tensorctl_install_pkg_config(tensorctl "${PROJECT_DESCRIPTION}"
    "-ltensorctl;${dependency_flags};${runtime_flags};-ldl;-pthread" protobuf-lite)
endif()

configure_file(cmake/tensorctl-config.cmake.in tensorctl-config.cmake @ONLY)
write_basic_package_version_file(tensorctl-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/FindDependency.cmake
  ${PROJECT_BINARY_DIR}/tensorctl-config.cmake ${PROJECT_BINARY_DIR}/tensorctl-config-version.cmake
  DESTINATION ${package_dir})
