"""Rows for the checkpoints of a training run."""

import os
import shutil
from collections.abc import Callable

from harness import Bench, Command

STEPS = 10


def log(bench: Bench) -> None:
    """The steps alternate between two files, so that all of them fit in the page cache."""
    files = ("f32.safetensors", "tuned.safetensors")
    bench.need(*files)
    run = bench.folder / "run"
    run.mkdir()
    for step in range(STEPS):
        os.link(bench.folder / files[step % 2], run / f"step-{step}.safetensors")
    one_diff = Command(f"tensorctl diff {' '.join(files)}", status=1)
    bench.compare(f"`log` of {STEPS} steps", Command("tensorctl log run"), "One `diff`", one_diff)
    shutil.rmtree(run)


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (log,)}
