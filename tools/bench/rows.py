"""What is measured. Each row also checks that the fast result is the right one."""

import json
import math
from collections.abc import Callable

from harness import Bench, Command, print_row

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
    bench.compare("`convert` to `.tckpt`", Command(f"tensorctl convert {F32} out.tckpt"), "`cp`, then `sync`", peer)
    check_equal(bench, F32, "out.tckpt")


def diff(bench: Bench) -> None:
    bench.need(F32, "tuned.safetensors")
    ours = Command(f"tensorctl diff {F32} tuned.safetensors --json", status=1)
    peer = Command(f"peer diff {F32} tuned.safetensors")
    bench.compare("`diff`, all values changed", ours, "safetensors and torch", peer)
    expected = json.loads(bench.run(peer))
    found = {tensor["name"]: tensor for tensor in json.loads(bench.run(ours))["tensors"]}
    if found.keys() != expected.keys() or not all(
        found[name]["mismatched"] == count and math.isclose(found[name]["max_abs"], largest, rel_tol=1e-6)
        for name, (count, largest) in expected.items()
    ):
        raise SystemExit("diff disagrees with torch")


def compress(bench: Bench) -> None:
    source = "bf16.safetensors"
    bench.need(source)
    peer = Command(f"zstd -3 -T0 -q {source} -o out.zst")
    bench.run(peer)
    peer_share = bench.share("out.zst", source)
    ours = Command(f"tensorctl convert {source} out.tckpt --compress fast --no-sync")
    bench.compare("`convert --compress fast`, bf16", ours, "`zstd -3 -T0`", peer)
    check_equal(bench, source, "out.tckpt")
    print_row("Its size", bench.share("out.tckpt", source), "", "`zstd -3`", peer_share, "", "")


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
    row.__name__: row for row in (convert, durable, diff, compress, cast, verify)
}
