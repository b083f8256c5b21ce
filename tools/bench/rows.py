"""What is measured. Each row also checks that the fast result is the right one."""

import json
import math
from collections.abc import Callable

from harness import Bench, Command, print_row, print_times

F32 = "f32.safetensors"


def check_equal(bench: Bench, first: str, second: str) -> None:
    bench.run(Command(f"tensorctl diff {first} {second}"))


def convert(bench: Bench) -> None:
    bench.need(F32)
    ours = Command(f"tensorctl convert {F32} out.tckpt --no-sync")
    bench.compare("`convert --no-sync` to `.tckpt`", ours, "`cp`", Command(f"cp --reflink=never {F32} out.copy"))
    check_equal(bench, F32, "out.tckpt")


def durable(bench: Bench) -> None:
    bench.need(F32)
    peer = Command(f"sh -c 'cp --reflink=never {F32} out.copy && sync out.copy'")
    ours = Command(f"tensorctl convert {F32} out.tckpt")
    bench.compare("`convert` to `.tckpt`", ours, "`cp`, then `sync`", peer)
    check_equal(bench, F32, "out.tckpt")


def check_diff(bench: Bench, ours: Command, peer: Command, rounding: float) -> None:
    """torch rounds each difference to the tensors' dtype."""
    expected = json.loads(bench.run(peer))
    found = {tensor["name"]: tensor for tensor in json.loads(bench.run(ours))["tensors"]}
    if found.keys() != expected.keys() or not all(
        found[name]["mismatched"] == count and math.isclose(found[name]["max_abs"], largest, rel_tol=rounding)
        for name, (count, largest) in expected.items()
    ):
        raise SystemExit("diff disagrees with torch")


def diff(bench: Bench) -> None:
    bench.need(F32, "tuned.safetensors")
    ours = Command(f"tensorctl diff {F32} tuned.safetensors --json", status=1)
    peer = Command(f"peer diff {F32} tuned.safetensors")
    loop = Command(f"peer diff {F32} tuned.safetensors loop", times_itself=True)
    for name in ("f32", "tuned"):
        bench.run(Command(f"tensorctl convert {name}.safetensors {name}.tckpt --force"))
    native = Command("tensorctl diff f32.tckpt tuned.tckpt --json", status=1)
    our_times, peer_times, native_times, loop_times = bench.in_turns(ours, peer, native, loop)
    memory = (bench.peak_memory(ours), bench.peak_memory(peer))
    print_times("`diff`, all values changed", our_times, "safetensors and torch", peer_times, memory)
    print_times("The same", our_times, "that script's loop alone", loop_times)
    print_times("The same on `.tckpt`, verified", native_times, "safetensors and torch", peer_times)
    check_diff(bench, ours, peer, rounding=1e-6)
    (bench.folder / "tuned.tckpt").unlink()


def diff_bf16(bench: Bench) -> None:
    files = "bf16.safetensors tuned_bf16.safetensors"
    bench.need(*files.split())
    ours, peer = Command(f"tensorctl diff {files} --json", status=1), Command(f"peer diff {files}")
    bench.compare("`diff`, bf16", ours, "safetensors and torch", peer)
    check_diff(bench, ours, peer, rounding=2**-8)
    (bench.folder / "tuned_bf16.safetensors").unlink()


def inspect(bench: Bench) -> None:
    bench.need(F32)
    ours, peer = Command(f"tensorctl inspect {F32} --all"), Command(f"peer list_header {F32}")
    bench.compare("`inspect`", ours, "listing with `safe_open`", peer)
    table = bench.run(ours)
    if not all(line.split()[0] in table for line in bench.run(peer).splitlines()):
        raise SystemExit("inspect lacks a tensor")


def contiguous(bench: Bench) -> None:
    for kind in ("transposed_f32", "transposed_bf16", "channels_last_f32", "channels_last_bf16"):
        bench.need(f"{kind}.pt")
        ours, peer = (Command(f"{who} contiguous {kind}.pt", times_itself=True) for who in ("bench_probe", "peer"))
        bench.compare(f"To row-major, {kind.replace('_', ' ')}, one thread", ours, "`contiguous()`", peer)
        (bench.folder / f"{kind}.pt").unlink()


def compress(bench: Bench) -> None:
    for dtype in ("bf16", "f32"):
        source = f"{dtype}.safetensors"
        bench.need(source)
        bench.run(Command(f"tensorctl convert {source} packed.tckpt --compress fast --force"))
        check_equal(bench, source, "packed.tckpt")
        found = json.loads(bench.run(Command(f"peer zipnn {source} packed.tckpt {bench.rounds}")))
        theirs = f"{100 * found['size'] / (bench.folder / source).stat().st_size:.2f}%"
        print_row(f"`--compress fast`, {dtype}: size", bench.share("packed.tckpt", source), "", "ZipNN", theirs, "", "")
        for work in ("compress", "decompress"):
            for count, threads in ((1, "1 thread"), (2, "2 threads")):
                ours, zipnn = (found[f"{who} {work} {count}"] for who in ("ours", "zipnn"))
                print_times(f"To {work} {dtype}, {threads}", ours, "ZipNN", zipnn)
    (bench.folder / "packed.tckpt").unlink()


def cast(bench: Bench) -> None:
    bench.need(F32)
    ours = Command(f"tensorctl convert {F32} out.safetensors --cast f16 --no-sync")
    bench.compare("`convert --cast f16`", ours, "safetensors and torch", Command(f"peer cast {F32} out.peer"))
    bench.run(Command(f"peer cast {F32} out.peer"))
    check_equal(bench, "out.safetensors", "out.peer")


def verify(bench: Bench) -> None:
    bench.need(F32)
    bench.run(Command(f"tensorctl convert {F32} f32.tckpt --force"))
    bench.compare("`verify`", Command("tensorctl verify f32.tckpt"), "`xxhsum -H2`", Command("xxhsum -H2 f32.tckpt"))


ROWS: dict[str, Callable[[Bench], None]] = {
    row.__name__: row for row in (convert, durable, diff, diff_bf16, inspect, contiguous, compress, cast, verify)
}
