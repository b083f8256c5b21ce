"""What someone sees who builds from source with the wrong tools."""

import subprocess

from helpers import ROOT


def start(*words, **options):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False, **options)


def test_an_older_cxx_gets_one_error_that_names_the_c_api():
    for header in sorted((ROOT / "lib/include/tensorctl").glob("*.h")):
        compiler = ["c++", "-std=c++17", "-fsyntax-only", f"-I{ROOT}/lib/include", "-xc++", "-"]
        done = start(*compiler, input=f"#include <tensorctl/{header.name}>")
        errors = [line for line in done.stderr.splitlines() if "error:" in line or "warning:" in line]
        if header.name == "c_api.h":
            assert done.returncode == 0 and not errors
        else:
            assert len(errors) == 1 and "use the C API in <tensorctl/c_api.h>" in errors[0], header.name


def test_cmake_names_everything_that_is_missing_or_too_old(tmp_path):
    old_headers = {
        "hwy/highway.h": "#define HWY_MAJOR 0\n#define HWY_MINOR 16\n#define HWY_PATCH 0\n",
        "fmt/core.h": "#define FMT_VERSION 80101\n",
        "zlib.h": '#define ZLIB_VERSION "1.2.8"\n',
        "xxhash.h": "#define XXH_VERSION_MAJOR 0\n#define XXH_VERSION_MINOR 10\n#define XXH_VERSION_RELEASE 0\n",
    }
    for name, text in old_headers.items():
        header = tmp_path / "usr/include" / name
        header.parent.mkdir(parents=True, exist_ok=True)
        header.write_text(text)
    only_those = [f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    done = start("cmake", "-GNinja", "-S", ROOT, "-B", tmp_path / "build", *only_those)
    assert done.returncode != 0
    for found, needed in (("Highway 0.16.0", "1.0.3"), ("fmt 8.1", "9.1"), ("zlib 1.2.8", "1.2.11")):
        assert f"{found} in {tmp_path}/usr/include is too old: {needed} or later is needed" in done.stderr
    assert "xxHash" not in done.stderr and "CLI11 is missing" in done.stderr
    [advice] = (line.split() for line in done.stderr.splitlines() if "apt-get install" in line)
    assert {"libzstd-dev", "protobuf-compiler", "libcli11-dev"} <= set(advice) and "libhwy-dev" not in advice
