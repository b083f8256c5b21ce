"""Whether cost grows faster than the work. The inputs are made without torch, which would need them in memory."""

import json
import random
import statistics
import struct
from collections.abc import Callable
from pathlib import Path

from harness import BIN, Bench, Command, print_row, print_scaling, spread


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


def tenfold(bench: Bench, small: str, large: str, count: int, tensor_bytes: int, works: dict[str, str]) -> None:
    write_safetensors(bench.folder / "small.safetensors", count, tensor_bytes)
    write_safetensors(bench.folder / "large.safetensors", 10 * count, tensor_bytes)
    bench.need()
    for name, work in works.items():
        commands = [Command(work.format(f"{size}.safetensors")) for size in ("small", "large")]
        few, many = bench.in_turns(*commands)
        memory = [bench.peak_memory(command) for command in commands]
        ratio = f"{statistics.median(many) / statistics.median(few) / 10:.2f} of its time for each"
        print_row(f"{name}, {large}", spread(many), memory[1], small, spread(few), memory[0], ratio)
    for size in ("small", "large"):
        (bench.folder / f"{size}.safetensors").unlink()


def more_tensors(bench: Bench) -> None:
    works = {
        "`convert --no-sync`": "tensorctl convert {0} out.tckpt --no-sync",
        "`diff`": "tensorctl diff {0} {0}",
        "`inspect`": "tensorctl inspect {0}",
    }
    tenfold(bench, "100,000 tensors", "1,000,000 tensors", 100_000, 256, works)


def more_bytes(bench: Bench) -> None:
    # Without the sync, the small output would stay in memory while the large one waited for the disk.
    works = {
        "`diff`": "tensorctl diff {0} {0}",
        "`inspect --hash`": "tensorctl inspect {0} --hash",
        "`convert`": "tensorctl convert {0} out.tckpt",
    }
    tenfold(bench, "1 GB", "10 GB", 60, 16 << 20, works)


def column_views(bench: Bench) -> None:
    """The views are equally large, so their one storage grows with their number."""
    files = ("columns32.pt", "columns256.pt")
    bench.need(*files)
    commands = [Command(f"tensorctl inspect {file} --hash") for file in files]
    few, many = bench.in_turns(*commands)
    memory = [bench.peak_memory(command) for command in commands]
    ratio = f"{statistics.median(many) / statistics.median(few):.1f} times the time for 8 times the views"
    print_row("`inspect --hash`, 256 column views", spread(many), memory[1], "32 views", spread(few), memory[0], ratio)


def threads(bench: Bench) -> None:
    bench.need("f32.safetensors", "tuned.safetensors", "bf16.safetensors")
    bench.run(Command("tensorctl convert f32.safetensors f32.tckpt --force"))
    bench.run(Command("tensorctl convert bf16.safetensors packed.tckpt --compress fast --force"))
    for name, work, status in (
        ("`convert --no-sync`", "convert f32.safetensors out.tckpt --no-sync", 0),
        ("`convert --dry-run`", "convert f32.safetensors out.tckpt --dry-run", 0),
        ("`convert --compress fast --dry-run`", "convert bf16.safetensors out.tckpt --compress fast --dry-run", 0),
        ("`verify`", "verify f32.tckpt", 0),
        ("`verify`, compressed", "verify packed.tckpt", 0),
        ("`diff`", "diff f32.safetensors tuned.safetensors", 1),
        ("`inspect --hash`", "inspect f32.safetensors --hash", 0),
    ):
        two, one = (f"tensorctl {work} --threads {count}" for count in (2, 1))
        alone = f"{BIN}/{one}"
        side_by_side = f"sh -c '{alone.replace('out.', 'out.other.')} & {alone}; status=$?; wait; exit $status'"
        print_scaling(name, *bench.in_turns(*(Command(line, status) for line in (two, one, side_by_side))))
    (bench.folder / "packed.tckpt").unlink()


def codec_threads(bench: Bench) -> None:
    for dtype in ("bf16", "f32"):
        source = f"{dtype}.safetensors"
        bench.need(source)
        bench.run(Command(f"tensorctl convert {source} packed.tckpt --compress fast --force"))
        for work, file in (("compress", source), ("decompress", "packed.tckpt")):
            lines = bench.run(Command(f"bench_probe threads {work} {file} {bench.rounds + 1}")).splitlines()[1:]
            print_scaling(f"To {work} {dtype}", *zip(*(map(float, line.split()) for line in lines), strict=True))
    (bench.folder / "packed.tckpt").unlink()


ROWS: dict[str, Callable[[Bench], None]] = {
    row.__name__: row for row in (threads, codec_threads, more_tensors, more_bytes, column_views)
}
