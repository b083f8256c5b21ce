"""Breaks each rule of tools/lint/layers.py on purpose, in a small tree with the real table of layers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("// Its purpose.\n" + text + "\n")


def lint(*arguments):
    done = subprocess.run([sys.executable, ROOT / "tools/lint/layers.py", *arguments], capture_output=True, text=True)
    *faults, total = done.stdout.splitlines()
    assert total == f"layers: {len(faults)} faults" and done.returncode == bool(faults)
    return faults


@pytest.fixture(autouse=True)
def sound_tree(in_temporary_folder):
    for header in ("core/a", "io/a", "numeric/a", "formats/kit/a", "formats/gguf/a", "include/tensorctl/diff"):
        write(f"lib/{header}.h")
    write("lib/io/a.cpp", '#include <unistd.h>\n#include "core/a.h"\nbool b = std::filesystem::exists(p);')
    write("lib/formats/gguf/a.cpp", '#include "formats/gguf/a.h"\n#include "formats/kit/a.h"\nfs::path(p).stem();')
    write("lib/catalog/a.cpp", '#include "formats/gguf/a.h"')
    write("tools/tensorctl/a.h", '#include "tensorctl/diff.h"')
    shutil.copy(ROOT / "lib/layers.txt", "lib")
    assert lint() == []


@pytest.mark.parametrize(
    ("path", "text", "fault"),
    [
        ("lib/core/b.cpp", '#include "io/a.h"', "core may not use io"),
        ("lib/core/b.cpp", '#include "../io/a.h"', "core may not use io"),
        ("lib/io/b.cpp", "#include <numeric/a.h>", "io may not use numeric"),
        ("lib/numeric/b.cpp", '#include "tensorctl/diff.h"', "numeric may not use ops"),
        ("lib/ops/b.cpp", '#include "formats/gguf/a.h"', "may name a format"),
        ("lib/formats/onnx/b.cpp", '#include "formats/gguf/a.h"', "may name a format"),
        ("lib/python/b.cpp", '#include "core/a.h"', "only public headers"),
        ("tools/tensorctl/b.cpp", '#include "core/a.h"', "only public headers"),
        ("lib/include/tensorctl/verify.h", '#include "core/a.h"', "only public headers"),
        ("lib/include/tensorctl/b.h", "", "no layer"),
        ("lib/extras/b.cpp", "", "no layer"),
        ("lib/ops/b.cpp", "#include <sys/stat.h>", "belongs in"),
        ("lib/ops/b.cpp", "int b = ::open(p, 0);", "belongs in"),
        ("lib/formats/gguf/b.cpp", "bool b = fs::exists(p);", "belongs in"),
        ("tools/tensorctl/b.cpp", "std::filesystem::directory_iterator b;", "belongs in"),
    ],
)
def test_a_source_that_breaks_a_rule_is_named(path, text, fault):
    write(path, text)
    (found,) = lint()
    assert found.startswith(path) and fault in found


def test_a_file_must_open_with_its_purpose():
    Path("lib/core/b.h").write_text("#pragma once\n")
    assert lint() == ["lib/core/b.h:1: a file opens with a comment on what it is for"]


def test_a_folder_must_not_become_a_grab_bag():
    for number in range(32):
        write(f"lib/core/b{number}.h")
    assert lint() == ["lib/core/: it has 33 files, and should be split"]


def test_a_symbol_must_resolve_at_or_below_its_layer():
    code = {"core": "void high(); void low() { high(); }", "ops": "void low(); void high() { low(); }"}
    entries = []
    for layer, text in code.items():
        write(f"tensorctl_layer_{layer}.dir/a.cpp", text)
        command = f"c++ -o tensorctl_layer_{layer}.dir/a.o -c tensorctl_layer_{layer}.dir/a.cpp"
        subprocess.run(command.split(), check=True)
        entries.append({"directory": str(Path.cwd()), "command": command})
    Path("compile_commands.json").write_text(json.dumps(entries))
    assert lint(".") == ["core may not use ops, which defines high()"]
