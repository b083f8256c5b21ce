"""Runs clang-tidy on every source of a build, or on those in the given folders, in the build's own units."""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def compiler_flags(command: str) -> list[str]:
    words = shlex.split(command)
    return [word for word in words[1 : words.index("-o")] if word.startswith(("-I", "-D", "-std", "-isystem", "/"))]


def sources_of(unit: Path) -> list[Path]:
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]


def is_ours(source: Path, build: Path) -> bool:
    """Not generated code, and not a package in one of the Python environments."""
    return not source.is_relative_to(build) and not source.is_relative_to(ROOT / "build")


def find_units(build: Path, wanted: list[Path]) -> list[tuple[list[str], list[Path]]]:
    units = []
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        sources = [
            source
            for source in sources_of(Path(entry["file"]))
            if source not in seen and is_ours(source, build) and any(map(source.is_relative_to, wanted))
        ]
        seen.update(sources)
        if sources:
            units.append((compiler_flags(entry["command"]), sources))
    return sorted(units, key=lambda unit: -len(unit[1]))


def check(flags: list[str], sources: list[Path]) -> bool:
    included = [word for source in sources[1:] for word in ("-include", str(source))]
    command = ["clang-tidy", "--quiet", str(sources[0]), "--", *flags, *included]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    units = find_units(build, [Path(word).resolve() for word in sys.argv[2:]] or [ROOT])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(*unit), units))
    print(f"clang-tidy: {sum(len(sources) for _, sources in units)} files, {results.count(False)} units with findings")
    return 0 if units and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
