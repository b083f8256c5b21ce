"""Rows for the checkpoints of a training run."""

import json
import os
import shutil
import statistics
import sys
from collections.abc import Callable

from harness import BIN, HERE, Bench, Command, print_row, print_times, spread
from rows_remote import BUCKET, slow_bucket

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


def training(bench: Bench) -> None:
    savers = {
        "plain": "The manager",
        "incremental": "The manager, incremental",
        "dcp": "`dcp.async_save`",
        "orbax": "Orbax",
    }
    probe = f"env PYTHONPATH={BIN.parent}/python {sys.executable} {HERE}/training_probe.py"
    for layers in ("all", "frozen"):
        found: dict[str, list[dict[str, float]]] = {saver: [] for saver in ("nothing", *savers)}
        for _ in range(max(1, bench.rounds // 4)):
            for saver, runs in found.items():
                os.sync()
                runs.append(json.loads(bench.run(Command(f"{probe} {saver} {layers}"))))
        alone = [run["seconds"] for run in found["nothing"]]
        for saver, name in savers.items():
            seconds, paused = ([run[key] for run in found[saver]] for key in ("seconds", "paused"))
            lost, last = statistics.median(seconds) - statistics.median(alone), found[saver][-1]
            result = (
                f"{lost:.1f} s lost; {statistics.median(paused):.1f} s inside `save`; "
                f"{last['written'] / 1e9:.2f} GB written; {last['kept'] / 1e6:.0f} MB kept"
            )
            work = f"30 saves, {'all layers training' if layers == 'all' else 'frozen layers'}: {name}"
            print_row(work, spread(seconds), "", "No saves", spread(alone), "", result)


def following(bench: Bench) -> None:
    bench.need("bf16.safetensors")
    with slow_bucket(bench):
        probe = f"{sys.executable} {HERE}/follow_probe.py bf16.safetensors slow/bench {BUCKET} {bench.rounds}"
        times = json.loads(bench.run(Command(probe)))
    for name, work in (("chain", "saved against the step before"), ("managed", "of a manager's run")):
        print_times(f"Following a step {work}", times[name], "Loading it whole", times["whole"])


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (log, training, following)}
