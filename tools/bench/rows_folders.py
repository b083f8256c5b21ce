"""Rows for model folders with many parts."""

import json
import shutil
from collections.abc import Callable

import numpy as np
from harness import Bench, Command, print_row, spread
from safetensors.numpy import save_file

PARTS = 1000


def many_parts(bench: Bench) -> None:
    """A main part of the usual size, and components of 256 KiB with a config each."""
    bench.need("f32.safetensors")
    model = bench.folder / "parts"
    for index in range(PARTS):
        part = model / (f"part{index}" if index else "")
        part.mkdir()
        (part / "config.json").write_text(json.dumps({"dtype": "float32"}))
        save_file({"weight": np.random.default_rng(index).random((256, 256), "f4")}, part / "model.safetensors")
    shutil.copy(bench.folder / "f32.safetensors", model / "model.safetensors")
    for work, line in (
        ("`inspect`", "tensorctl inspect parts"),
        ("`convert --cast bf16`", "tensorctl convert parts cast/ --cast bf16 --force --no-sync"),
    ):
        (times,) = bench.in_turns(Command(line))
        print_row(f"{work} of {PARTS:,} parts", spread(times), bench.peak_memory(Command(line)), "", "", "", "")
    bench.run(Command("tensorctl diff parts cast --max-rel-l2 0.004"))
    for name in ("parts", "cast"):
        shutil.rmtree(bench.folder / name)


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (many_parts,)}
