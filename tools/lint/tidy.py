"""Runs clang-tidy on every source of a build, a folder at a time.

Nearly all of clang-tidy's time goes into the standard headers, so the files of one folder that are compiled with the
same flags are checked as one unit. Names in anonymous namespaces must therefore be unique within a folder.
"""

import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Sources that set macros before they include a library, or that define main(), cannot share a unit.
SOLITARY_MARKS = ("\n#define ", "\nint main(")


def compiler_flags(command: str) -> tuple[str, ...]:
    words = shlex.split(command)
    return tuple(
        word for word in words[1 : words.index("-o")] if word.startswith(("-I", "-D", "-std", "-isystem", "/"))
    )


def find_units(build: Path, wanted: list[Path]) -> list[tuple[tuple[str, ...], list[Path]]]:
    groups: dict[tuple[Path, tuple[str, ...]], list[Path]] = defaultdict(list)
    seen: set[Path] = set()
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if source in seen or source.is_relative_to(build) or not any(map(source.is_relative_to, wanted)):
            continue
        seen.add(source)
        is_solitary = any(mark in "\n" + source.read_text() for mark in SOLITARY_MARKS)
        groups[source if is_solitary else source.parent, compiler_flags(entry["command"])].append(source)
    return sorted(((flags, sources) for (_, flags), sources in groups.items()), key=lambda unit: -len(unit[1]))


def check(flags: tuple[str, ...], sources: list[Path]) -> bool:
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
