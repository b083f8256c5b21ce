"""Holds the code to the layers of lib/layers.txt. With a build folder, it also checks the symbols of its objects."""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MOST_FILES_IN_FOLDER = 32
SOURCE_SUFFIXES = (".cpp", ".h", ".inc")
PUBLIC = "lib/include/tensorctl/"
COMMAND = "tools/tensorctl/"
MAY_CALL_THE_SYSTEM = ("lib/os/", "lib/io/", COMMAND + "terminal/")
# Python objects with arrays in them are pickled in many formats, and this reads them for all.
PICKLED_TREES = "lib/formats/pytorch/torch_file.h"
MAY_NAME_ANY_FORMAT = ("lib/catalog/", "lib/reader/")

SYSTEM_USE = re.compile(
    r"#include <(?:sys/\w+|dirent|dlfcn|fcntl|fnmatch|poll|pthread|sched|signal|unistd)\.h>"
    r"|#include <(?:csignal|fstream)>"
    r"|(?<![\w>)])::(?!operator)[a-z_0-9]+\("
    r"|\b(?:fs|filesystem)::(?:\w*directory_\w+|(?!path\b|filesystem_error\b)\w+\()"
)


@dataclass(frozen=True)
class Layers:
    level: dict[str, int]
    of_public_header: dict[str, str]

    def of_file(self, path: str) -> str | None:
        """`path` is relative to the project's root."""
        if path.startswith(PUBLIC):
            return self.of_public_header.get(Path(path).stem)
        folder = Path(path).parts[1]
        return folder if path.startswith("lib/") and folder in self.level else None

    def may_use(self, user: str, used: str) -> bool:
        return user == used or self.level[used] < self.level[user]


def read_layers(root: Path) -> Layers:
    rows = [line.split() for line in (root / "lib/layers.txt").read_text().splitlines() if line[:1].isdigit()]
    return Layers({row[1]: int(row[0]) for row in rows}, {header: row[1] for row in rows for header in row[2:]})


def format_folder(path: str) -> str | None:
    match = re.match(r"lib/formats/(?!kit/)(\w+)/", path)
    return match[1] if match else None


def find_included(root: Path, source: str, name: str) -> str | None:
    """None for a generated header, and for one that is not ours."""
    folders = ["lib/include/", "lib/", COMMAND, f"{Path(source).parent}/"]
    found = (root / (folder + name) for folder in folders if (root / (folder + name)).is_file())
    return next((str(path.resolve().relative_to(root)) for path in found), None)


def include_fault(layers: Layers, source: str, included: str) -> str | None:
    sees_only_the_api = next((own for own in (COMMAND, "lib/python/", PUBLIC) if source.startswith(own)), None)
    if sees_only_the_api and not included.startswith((PUBLIC, sees_only_the_api)):
        return "only public headers may be included here"
    user, used = layers.of_file(source), layers.of_file(included)
    if user and not (used and layers.may_use(user, used)):
        return f"{user} may not use {used or 'the command'}"
    if included == PICKLED_TREES and format_folder(source):
        return None
    if format_folder(included) not in (None, format_folder(source)) and not source.startswith(MAY_NAME_ANY_FORMAT):
        return "only the catalog and the reader may name a format"
    return None


def source_faults(root: Path, layers: Layers) -> Iterator[str]:
    paths = sorted(path for folder in ("lib", COMMAND) for path in (root / folder).rglob("*"))
    sources = [str(path.relative_to(root)) for path in paths if path.suffix in SOURCE_SUFFIXES]
    for source in sources:
        lines = (root / source).read_text().splitlines()
        if not source.startswith(COMMAND) and not layers.of_file(source):
            yield f"{source}: lib/layers.txt gives it no layer"
        if not lines or not lines[0].startswith(("//", "/*")):
            yield f"{source}:1: a file opens with a comment on what it is for"
        for number, line in enumerate(lines, 1):
            name = re.match(r'#include ["<](.+)[">]', line)
            included = name and find_included(root, source, name[1])
            if included and (fault := include_fault(layers, source, included)):
                yield f"{source}:{number}: includes {included}, but {fault}"
            if not source.startswith(MAY_CALL_THE_SYSTEM) and (use := SYSTEM_USE.search(line.split("//")[0])):
                yield f"{source}:{number}: {use[0]} belongs in {', '.join(MAY_CALL_THE_SYSTEM)}"
    for folder, count in Counter(f"{Path(source).parent}/" for source in sources).items():
        if count > MOST_FILES_IN_FOLDER and folder != PUBLIC:
            yield f"{folder}: it has {count} files, and should be split"


def symbols(object_file: Path, kinds: str) -> set[str]:
    listing = subprocess.check_output(["nm", "--demangle", object_file], text=True)
    return set(re.findall(rf"^[0-9a-f ]+ [{kinds}] (.+)$", listing, re.MULTILINE))


def symbol_faults(build: Path, layers: Layers) -> Iterator[str]:
    """A declaration in a low header can hide a definition in a high layer, which no include shows."""
    objects: dict[Path, str] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if match := re.search(r"-o (\S*tensorctl_layer_(\w+?)(?:_reading)?\.dir/\S+)", entry["command"]):
            objects[Path(entry["directory"], match[1])] = match[2]
    if not objects:
        yield f"{build}: it has no objects of any layer"
    definer = {symbol: layer for path, layer in objects.items() for symbol in symbols(path, "BDRT")}
    for path, layer in objects.items():
        for symbol in sorted(symbols(path, "U") & definer.keys()):
            if not layers.may_use(layer, definer[symbol]):
                yield f"{layer} may not use {definer[symbol]}, which defines {symbol}"


def main() -> int:
    root = Path.cwd()
    layers = read_layers(root)
    faults = list(source_faults(root, layers))
    for build in sys.argv[1:]:
        faults += symbol_faults(Path(build), layers)
    print(*faults, f"layers: {len(faults)} faults", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
