# Makes the packages. The portable ones come from one build, in build/portable.

# The last makes the abi3 wheel, which serves every later Python too.
wheel_pythons=(3.10 3.11 3.12)
compiled_in_packages=("${header_packages[@]}" libcli11-dev libprotobuf-dev libzstd-dev)
bundled_packages=("${compiled_in_packages[@]}" libcurl4-openssl-dev libdeflate-dev libmd-dev libre2-dev libsnappy-dev
  libssl-dev unicode-data zlib1g-dev)

notice() {
  printf '\n\n======== %s ========\n\n' "$1"
  cat "${@:2}"
}

# Prints the copyright file of each package, and then the licences to which they only refer.
debian_notices() {
  echo "This package holds code of the following projects, each under its own terms."
  local package licence files=()
  for package in "$@"; do
    files+=("/usr/share/doc/$package/copyright")
    notice "$(dpkg-query -W -f '${source:Package} ${source:Version}' "$package")" "${files[-1]}"
  done
  for licence in $(grep -ohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "${files[@]}" | sort -u); do
    notice "$licence" "$licence"
  done
}

portable_notices() {
  debian_notices "${bundled_packages[@]}"
  notice "GCC's libstdc++ and libgcc (GPL 3 or later, with this exception)" \
    build/portable-tools/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION
}

# $1 is the Python environment that builds the wheel.
wheel_notices() {
  portable_notices
  local site=("$1"/lib/python3.??/site-packages)
  notice nanobind "$site"/nanobind-*.dist-info/licenses/LICENSE
  sed '/\*\//q' "$site/nanobind/ext/robin_map/include/tsl/robin_map.h" | notice robin-map
}

# Most of Debian's static libraries ask nothing of glibc that 2.28 lacks. protobuf and RE2 do, and its libcurl needs a
# dozen others.
need_portable_libraries() {
  need_packages "${build_packages[@]}" "${bundled_packages[@]}" make perl python3
  conda_environment portable-tools gxx_linux-64=14 sysroot_linux-64=2.28 cmake
  # This compiler would have each program look for libraries in the compiler's own folder.
  sed -i -E 's/-rpath [^ }]+//' build/portable-tools/lib/gcc/*/*/specs
  local prefix=$PWD/build/portable-libraries wanted
  wanted=$(versions_of "${bundled_packages[@]}" && declare -f "${FUNCNAME[0]}")
  [[ $(cat "$prefix/versions" 2>/dev/null) == "$wanted" ]] && return 0
  rm -rf "$prefix"
  copy_packages "$prefix" all "${bundled_packages[@]}"
  rm "$prefix"/lib/lib{curl,protobuf,protobuf-lite,re2}.a
  local name
  for name in curl protobuf re2; do unpack_source $name; done
  build_library portable protobuf protobuf libprotobuf-lite -Dprotobuf_{BUILD_TESTS,WITH_ZLIB,INSTALL}=OFF
  # Debian leaves out the generated tables.
  quietly make -C build/sources/re2 REBUILD_TABLES=1 re2/{perl_groups,unicode_casefold,unicode_groups}.cc
  build_library portable re2 re2 re2 -DRE2_BUILD_TESTING=OFF
  # Where the certificates are is found out when it runs.
  build_library portable curl curl libcurl -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON -DCURL_CA_{BUNDLE,PATH}=none \
    -DCURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON -D{BUILD_CURL_EXE,BUILD_TESTING,CURL_ZLIB,USE_LIBIDN2}=OFF \
    -DCURL_USE_{LIBPSL,LIBSSH2}=OFF
  echo "$wanted" >"$prefix/versions"
}

portable_options=("-DCMAKE_TOOLCHAIN_FILE=$PWD/cmake/toolchains/portable.cmake" -DTENSORCTL_PORTABLE=ON
  -DTENSORCTL_BUILD_TESTS=OFF -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "-DTENSORCTL_WARNINGS_AS_ERRORS=${CI:-OFF}"
  "-DTENSORCTL_NOTICES=$PWD/build/portable/THIRD-PARTY-NOTICES")

# Each package configures the same folder anew. The library's commands stay the same, so it is compiled once.
forget_portable_options() {
  mkdir -p build/portable
  rm -f build/portable/{CMakeCache.txt,.skbuild-info.json}
}

portable_tarball() {
  forget_portable_options
  portable_notices >build/portable/THIRD-PARTY-NOTICES
  quietly build/portable-tools/bin/cmake -S . -B build/portable -G Ninja "${portable_options[@]}"
  build/portable-tools/bin/cmake --build build/portable --parallel "$jobs" --target tensorctl_cli tensorctl_c
  quietly build/portable-tools/bin/cpack --config build/portable/CPackConfig.cmake -B build/packages
}

portable_wheel() {
  local python=python$1 settings=(-Cbuild-dir=build/portable)
  [[ $1 == "${wheel_pythons[-1]}" ]] && settings+=("-Cwheel.py-api=cp${1/./}")
  echo "Building the wheel for Python $1" >&2
  conda_environment "$python" "python=$1" pip
  python_environment "$python" tools/dev.d/requirements-wheel.txt
  forget_portable_options
  wheel_notices "build/$python" >build/portable/THIRD-PARTY-NOTICES
  rm -rf build/portable/wheel
  CMAKE_EXECUTABLE=$PWD/build/portable-tools/bin/cmake CMAKE_BUILD_PARALLEL_LEVEL=$jobs \
    quietly "build/$python/bin/python" -m pip wheel --no-deps --no-build-isolation --wheel-dir build/portable/wheel \
    "${settings[@]}" "${portable_options[@]/#-D/-Ccmake.define.}" .
  # It has nothing to repair, and gives the wheel its tag only if the wheel earns it.
  PATH=$PWD/build/releaser/bin:$PATH quietly auditwheel repair --plat "manylinux_2_28_$HOSTTYPE" --only-plat \
    --wheel-dir build/packages build/portable/wheel/*.whl
}

# The .deb and a tarball of the same files, for this release of Debian. The arguments go to cpack.
native_packages() {
  need_packages "${build_packages[@]}" dpkg-dev file
  configure release
  if command -v dpkg-query >/dev/null; then
    debian_notices "${compiled_in_packages[@]}" >build/release/THIRD-PARTY-NOTICES
    quietly cmake --preset release "-DTENSORCTL_NOTICES=$PWD/build/release/THIRD-PARTY-NOTICES"
  fi
  build release tensorctl_cli tensorctl_c
  quietly cpack --config build/release/CPackConfig.cmake -B build/packages "$@"
}

list_packages() {
  rm -rf build/packages/_CPack_Packages
  du -h build/packages/*
}

package() {
  rm -rf build/packages
  native_packages
  list_packages
}

release() {
  rm -rf build/packages
  need_portable_libraries
  python_environment releaser tools/dev.d/requirements-release.txt
  portable_tarball
  local version
  for version in "${wheel_pythons[@]}"; do portable_wheel "$version"; done
  quietly build/releaser/bin/abi3audit --strict build/packages/*abi3*.whl
  quietly build/releaser/bin/python -m build --sdist --outdir build/packages
  native_packages -G DEB
  list_packages
}
