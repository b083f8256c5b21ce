"""The embedded reader, through its C API with verification on. These times leave out starting the process."""

import json
import shlex
import struct
import sys
from collections.abc import Callable

from harness import HERE, Bench, Command, print_row, print_times

F32 = "f32.safetensors"


def probe(bench: Bench, *words: str) -> float:
    return float(bench.run(Command(shlex.join([sys.executable, str(HERE / "reader_probe.py"), *words]))))


def compare_probes(bench: Bench, work: str, ours: list[str], peer_name: str, peer: list[str]) -> None:
    rounds = [(probe(bench, *ours), probe(bench, *peer)) for _ in range(bench.rounds + 1)][1:]
    print_times(work, [each[0] for each in rounds], peer_name, [each[1] for each in rounds])


def reader(bench: Bench) -> None:
    bench.need(F32)
    bench.run(Command(f"tensorctl convert {F32} f32.tckpt --force"))
    ours = ["get_seconds", "f32.tckpt", "ln_f.bias" if bench.weights == "gpt2" else "layers.0.out.bias"]
    compare_probes(bench, "Reader: open, get one small tensor", ours, "reading the file", ["read_seconds", "f32.tckpt"])

    names = [
        tensor["name"] for tensor in json.loads(bench.run(Command("tensorctl inspect f32.tckpt --json")))["tensors"]
    ]
    allocated = probe(bench, "get_allocation", "f32.tckpt", *names)
    share = 100 * allocated / (bench.folder / "f32.tckpt").stat().st_size
    print_row("Reader: map all tensors", "", f"{allocated / 1024:.0f} KiB allocated", "", "", "", f"{share:.3f}% of it")


def reader_many(bench: Bench) -> None:
    count, width = 100_000, 16
    entries = {
        f"layers.{index // 100}.experts.{index % 100}.weight": {
            "dtype": "F32",
            "shape": [4, width // 4],
            "data_offsets": [4 * width * index, 4 * width * (index + 1)],
        }
        for index in range(count)
    }
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    values = struct.pack(f"<{count * width}f", *range(count * width))
    (bench.folder / "many.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + values)
    bench.run(Command("tensorctl convert many.safetensors many.tckpt --force"))
    ours, peer = ["get_seconds", "many.tckpt", list(entries)[-1]], ["safe_open_seconds", "many.safetensors"]
    compare_probes(bench, "Reader: open 100,000 tensors", ours, "safetensors' `safe_open`", peer)


def reader_slices(bench: Bench) -> None:
    side = 8192
    header = json.dumps({"w": {"dtype": "F32", "shape": [side, side], "data_offsets": [0, 4 * side * side]}}).encode()
    header += b" " * (-len(header) % 8)
    values = struct.pack(f"<{side}f", *range(side)) * side
    (bench.folder / "square.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + values)
    bench.run(Command("tensorctl convert square.safetensors square.tckpt --force"))
    for file, kind in (("square.safetensors", "safetensors"), ("square.tckpt", "`.tckpt`, verified")):
        columns, rows = (["quarter_seconds", file, axis] for axis in "10")
        compare_probes(bench, f"Reader: a quarter of the columns, {kind}", columns, "a quarter of the rows", rows)
        (bench.folder / file).unlink()


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (reader, reader_many, reader_slices)}
