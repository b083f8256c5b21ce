# Builds the reader for other systems, and everything with the newest compilers.

# Fills build/$1-libraries with the reader's dependencies.
need_reader_libraries() {
  need_packages "${build_packages[@]}"
  local prefix=$PWD/build/$1-libraries packages=("${header_packages[@]}" doctest-dev libzstd-dev)
  [[ $(cat "$prefix/versions" 2>/dev/null) == "$(versions_of "${packages[@]}")" ]] && return 0
  rm -rf "$prefix"
  copy_packages "$prefix" headers "${packages[@]}"
  # Only tests link it, so it can do without the security updates, whose sources not every mirror has.
  unpack_source libzstd "$(source /etc/os-release && echo "$VERSION_CODENAME")"
  build_library "$1" zstd libzstd/build/cmake libzstd_static -DZSTD_BUILD_{PROGRAMS,SHARED}=OFF \
    -DZSTD_{LEGACY,MULTITHREAD}_SUPPORT=OFF -DCMAKE_C_FLAGS_RELEASE='-O1 -DZSTD_DISABLE_ASM -DZSTD_NO_INLINE -DZSTD_TRACE=0'
  versions_of "${packages[@]}" >"$prefix/versions"
}

need_zig() {
  python_environment zig tools/dev.d/requirements-zig.txt
  local zig tool
  zig=$(echo "$PWD"/build/zig/lib/python*/site-packages/ziglang/zig)
  for tool in cc c++ ar ranlib; do
    [[ -x build/zig/bin/zig-$tool ]] && continue
    printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$zig" "$tool" >"build/zig/bin/zig-$tool"
    chmod +x "build/zig/bin/zig-$tool"
  done
}

build_reader_for() {
  need_reader_libraries "$1"
  build_reader_tests "$1" examples "${@:2}"
}

test_windows() {
  need_packages g++-mingw-w64-x86-64-posix wine wine64
  build_reader_for windows tensorctl_c
  build release tensorctl_cli examples
  python_environment peers tests/peers/requirements.txt
  # Wine takes the encoding of file names from the locale.
  export WINEPREFIX=$PWD/build/wine WINEDEBUG=-all LC_ALL=C.UTF-8
  wine build/windows/bin/tensorctl_reader_tests.exe
  build/peers/bin/python -m pytest -q tests/packaging/test_windows.py
}

test_macos() {
  need_packages file
  need_zig
  build_reader_for macos
  local program
  for program in tensorctl_reader_tests example_generate example_first_values; do
    file "build/macos/bin/$program" | grep 'Mach-O 64-bit arm64 executable'
  done
  echo "They compiled and linked. Nothing was run."
}

test_musl() {
  need_packages file
  need_zig
  build_reader_for musl
  [[ $(file build/musl/bin/tensorctl_reader_tests) == *"statically linked"* ]]
  build/musl/bin/tensorctl_reader_tests
}

test_current() {
  conda_environment current-tools gxx_linux-64 clangxx sysroot_linux-64=2.28 cli11 dlpack doctest fmt libcurl libdeflate \
    libhwy libmd libprotobuf nlohmann_json re2 snappy utfcpp xxhash zlib zstd
  need_packages "${build_packages[@]}"
  copy_packages "$PWD/build/current-tools" headers libprotozero-dev
  local compiler
  for compiler in ${*:-gcc clang}; do
    CI=ON build "current-$compiler" all
    ctest --test-dir "build/current-$compiler" --output-on-failure --no-tests=error --parallel "$jobs"
  done
}
