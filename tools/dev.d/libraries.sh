# Gives another compiler the libraries that we depend on, from Debian's packages and their sources.

header_packages=(libdlpack-dev libfmt-dev libhwy-dev nlohmann-json3-dev libprotozero-dev libutfcpp-dev libxxhash-dev)

need_micromamba() {
  command -v micromamba >/dev/null && return 0
  echo "This command gets its compilers from conda-forge, and needs micromamba on the PATH." >&2
  exit 2
}

# Makes the conda-forge environment build/$1, and again whenever the list of its packages changes.
conda_environment() {
  local folder=$PWD/build/$1
  shift
  [[ $(cat "$folder/wanted" 2>/dev/null) == "$*" ]] && return 0
  need_micromamba
  rm -rf "$folder"
  quietly micromamba create -y -p "$folder" -c conda-forge "$@"
  echo "$*" >"$folder/wanted"
}

# Shows the output of a command only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || { tail -n 100 <<<"$output" >&2 && return 1; }
}

versions_of() { dpkg-query -W -f '${Package} ${Version}\n' "$@"; }

# Copies the files of installed packages into the prefix $1: their headers, and with $2 as "all" their static libraries.
copy_packages() {
  local prefix=$1 wanted='^/usr/include/' file to
  [[ $2 == all ]] && wanted+='|^/usr/lib/.*\.a$'
  shift 2
  while read -r file; do
    to=$prefix${file#/usr}
    to=${to/\/$HOSTTYPE-linux-gnu\//\/}
    [[ -d $file ]] || { [[ -d ${to%/*} ]] || mkdir -p "${to%/*}" && cp -p "$file" "$to"; }
  done < <(dpkg-query -L "$@" | grep -E "$wanted")
}

# Unpacks Debian's source package $1, with its patches, in build/sources/$1. $2 may name a suite.
# apt gets lists of its own for that.
unpack_source() {
  need_packages dpkg-dev
  local folder=$PWD/build/sources
  mkdir -p "$folder/apt/lists/partial"
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u >"$folder/apt/sources.list"
  if [[ ! -s $folder/apt/sources.list ]]; then
    echo "This command needs Debian's source packages. Run it on Debian, after apt-get update." >&2
    exit 2
  fi
  local apt=(apt-get -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt")
  quietly "${apt[@]}" update
  rm -rf "${folder:?}/$1" "$folder/download"
  mkdir "$folder/download"
  (cd "$folder/download" && quietly "${apt[@]}" source "$1${2:+/$2}" && mv ./*/ "../$1")
}

# Builds the target $4 of the CMake project $3 with the toolchain $1, in build/sources/$1-$2. The rest are its options.
build_library() {
  local toolchain=$1 name=$2 project=$3 target=$4
  shift 4
  echo "Building $name for the $toolchain build" >&2
  local folder=build/sources/$toolchain-$name
  rm -rf "$folder"
  quietly cmake -S "build/sources/$project" -B "$folder" -G Ninja --toolchain "$PWD/cmake/toolchains/$toolchain.cmake" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE='-O2 -DNDEBUG -ffunction-sections -fdata-sections' \
    -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF \
    "-DCMAKE_ARCHIVE_OUTPUT_DIRECTORY=$PWD/build/$toolchain-libraries/lib" "$@"
  quietly cmake --build "$folder" --parallel "$jobs" --target "$target"
}
