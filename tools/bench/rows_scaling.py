"""Whether cost grows faster than the work. The inputs are made without torch, which would need them in memory."""

import json
import random
import statistics
import struct
from collections.abc import Callable
from pathlib import Path

from harness import Bench, Command, print_row, spread


def write_safetensors(path: Path, count: int, tensor_bytes: int) -> None:
    """Bytes that are all different between tensors, so that none is stored once for several."""
    entries = {
        f"layers.{n // 100}.experts.{n % 100}.weight": {
            "dtype": "I32",
            "shape": [tensor_bytes // 4],
            "data_offsets": [n * tensor_bytes, (n + 1) * tensor_bytes],
        }
        for n in range(count)
    }
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    rest = random.Random(0).randbytes(tensor_bytes - 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for n in range(count):
            file.write(struct.pack("<Q", n))
            file.write(rest)


def tenfold(bench: Bench, small: str, large: str, count: int, tensor_bytes: int, inspect_flags: str) -> None:
    write_safetensors(bench.folder / "small.safetensors", count, tensor_bytes)
    write_safetensors(bench.folder / "large.safetensors", 10 * count, tensor_bytes)
    bench.need()
    for work in ("convert {0} out.tckpt --no-sync", "diff {0} {0}", f"inspect {{0}}{inspect_flags}"):
        commands = [Command("tensorctl " + work.format(f"{size}.safetensors")) for size in ("small", "large")]
        rounds = [[bench.seconds(command) for command in commands] for _ in range(bench.rounds + 1)][1:]
        few, many = ([each[side] for each in rounds] for side in (0, 1))
        memory = [bench.peak_memory(command) for command in commands]
        ratio = f"{statistics.median(many) / statistics.median(few) / 10:.2f} of its time for each"
        name = work.split()[0] + (inspect_flags if work.startswith("inspect") else "")
        print_row(f"`{name}`, {large}", spread(many), memory[1], small, spread(few), memory[0], ratio)
    for size in ("small", "large"):
        (bench.folder / f"{size}.safetensors").unlink()


def more_tensors(bench: Bench) -> None:
    tenfold(bench, "100,000 tensors", "1,000,000 tensors", 100_000, 256, "")


def more_bytes(bench: Bench) -> None:
    tenfold(bench, "1 GB", "10 GB", 60, 16 << 20, " --hash")


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (more_tensors, more_bytes)}
