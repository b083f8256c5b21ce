include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tensorctl)

# The file finds the rest from its own place, so that the installed tree can be moved.
function(tensorctl_install_pkg_config name description libraries)
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  list(JOIN libraries " " libraries)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/package.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install(DIRECTORY lib/include/ TYPE INCLUDE)
install(TARGETS tensorctl_reader tensorctl_c EXPORT reader-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT reader-targets NAMESPACE tensorctl:: DESTINATION ${package_dir})

list(TRANSFORM cxx_runtime PREPEND -l OUTPUT_VARIABLE runtime_flags)
set(zstd_flag -lzstd)
if(TENSORCTL_reader_zstd_LIBRARY MATCHES "libzstd\\.a$" AND NOT APPLE)
  set(zstd_flag -l:libzstd.a)
endif()
tensorctl_install_pkg_config(tensorctl-c "The C API of the embedded reader, as a shared library" -ltensorctl_c)
tensorctl_install_pkg_config(tensorctl-reader "The embedded reader for C++20 and C, as a static library"
  "-Wl,${reader_linker_flags};-ltensorctl_reader;${zstd_flag};${runtime_flags};-pthread")

if(NOT TENSORCTL_READER_ONLY)
  install(TARGETS tensorctl EXPORT library-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT library-targets NAMESPACE tensorctl:: DESTINATION ${package_dir})
  install(DIRECTORY proto/tensorctl/v1 DESTINATION ${CMAKE_INSTALL_DATADIR}/tensorctl/proto/tensorctl)
  list(TRANSFORM linked_dependencies PREPEND -l OUTPUT_VARIABLE dependency_flags)
  tensorctl_install_pkg_config(tensorctl "${PROJECT_DESCRIPTION}"
    "-ltensorctl;-lprotobuf-lite;${dependency_flags};${runtime_flags};-ldl;-pthread")
endif()
if(TENSORCTL_BUILD_CLI)
  install(TARGETS tensorctl_cli)
endif()

configure_file(cmake/tensorctl-config.cmake.in tensorctl-config.cmake @ONLY)
write_basic_package_version_file(tensorctl-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/FindDependency.cmake
  ${PROJECT_BINARY_DIR}/tensorctl-config.cmake ${PROJECT_BINARY_DIR}/tensorctl-config-version.cmake
  DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "The tensorctl project")
  set(CPACK_PACKAGE_FILE_NAME tensorctl-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  # Only a program that links the static libraries needs these.
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libzstd-dev)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, ca-certificates")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libprotobuf-dev, libdeflate-dev, libmd-dev, libre2-dev, libsnappy-dev, zlib1g-dev")
  include(CPack)
endif()
