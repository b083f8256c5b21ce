# The tarball and the .deb, for cpack.
set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_CONTACT "The tensorctl project")
set(CPACK_PACKAGE_FILE_NAME tensorctl-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
if(TENSORCTL_PORTABLE)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME tensorctl-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}-portable)
endif()
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# For URLs. libcurl is loaded and not linked, so dpkg does not notice it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libcurl4 | libcurl3-gnutls, ca-certificates")
# Only a program that links the static libraries needs these.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "libprotobuf-dev, libdeflate-dev, libmd-dev, libre2-dev, libsnappy-dev, libzstd-dev, zlib1g-dev")
include(CPack)
