"""Measures tensorctl beside its peers in one run."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

from figures import record
from harness import HERE, Bench, printed_rows
from publish import publish

ROWS = {
    name: row for file in sorted(HERE.glob("rows*.py")) for name, row in importlib.import_module(file.stem).ROWS.items()
}


def changed_options(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[str]:
    given = {name: getattr(arguments, name) for name in ("rounds", "layers", "gpt2", "cold")}
    changed = {name: value for name, value in given.items() if value != parser.get_default(name)}
    return [f"--{name}" if value is True else f"--{name} {value}" for name, value in changed.items()]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=11, help="timed runs of each command (default: 11)")
    parser.add_argument("--layers", type=int, default=20, help="layers of 50 MB in the f32 model (default: 20)")
    parser.add_argument("--gpt2", action="store_true", help="use the real GPT-2 instead of synthetic weights")
    parser.add_argument("--cold", action="store_true", help="drop the inputs from the page cache before each run")
    parser.add_argument("--folder", type=Path, default=Path("build"), help="where the inputs and outputs go")
    parser.add_argument("--record", action="store_true", help="put the results into docs/figures.csv and the manual")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(ROWS):
        parser.error(f"unknown rows: {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory(prefix="bench-", dir=arguments.folder) as folder:
        bench = Bench(Path(folder).resolve(), arguments.rounds, arguments.layers, arguments.gpt2, arguments.cold)
        bench.print_heading()
        for name in arguments.rows or ROWS:
            printed_rows.clear()
            ROWS[name](bench)
            if arguments.record:
                record(printed_rows, " ".join([name, *changed_options(parser, arguments)]))
                publish()
    return 0


sys.exit(main())
