"""Incremental checkpoints, and the building blocks of a gradient exchange."""

import sys
from collections.abc import Callable

from harness import HERE, Bench, Command, print_row, print_times
from rows import check_equal

BF16 = "bf16.safetensors"


def change(bench: Bench, *words: str) -> str:
    return bench.run(Command(" ".join([sys.executable, str(HERE / "changes.py"), *words])))


def save_against(bench: Bench, source: str, target: str, base: str) -> None:
    bench.run(Command(f"tensorctl convert {source} {target} --base {base} --force --no-sync"))
    check_equal(bench, source, target)


def print_size(bench: Bench, work: str, output: str, whole: str) -> None:
    print_row(work, bench.share(output, whole), "", "", "", "", "")


def incremental(bench: Bench) -> None:
    bench.need(BF16)
    save_against(bench, BF16, "out.tckpt", BF16)
    print_size(bench, "`--base`, nothing changed", "out.tckpt", BF16)
    change(bench, "replace_rows", BF16, "changed.safetensors")
    save_against(bench, "changed.safetensors", "out.tckpt", BF16)
    print_size(bench, "`--base`, 1% of the rows replaced", "out.tckpt", BF16)

    bench.run(Command(f"tensorctl convert {BF16} chain0.tckpt --compress fast --force --no-sync"))
    for step in range(1, 11):
        change(bench, "nudge", BF16 if step == 1 else "changed.safetensors", "next.safetensors", str(step))
        (bench.folder / "next.safetensors").replace(bench.folder / "changed.safetensors")
        save_against(bench, "changed.safetensors", f"chain{step}.tckpt", f"chain{step - 1}.tckpt")
    (bench.folder / "changed.safetensors").unlink()
    print_size(bench, "`--base`, 1% of bf16 values moved by one step", "chain1.tckpt", BF16)
    whole = Command("tensorctl verify chain0.tckpt")
    bench.compare("Reading through 10 deltas", Command("tensorctl verify chain10.tckpt"), "a compressed file", whole)
    (bench.folder / "chain0.tckpt").unlink()


def compress_max(bench: Bench) -> None:
    bench.need(BF16)
    ours, fast = (Command(f"tensorctl convert {BF16} out.tckpt --compress {how} --no-sync") for how in ("max", "fast"))
    bench.compare("`convert --compress max`, bf16", ours, "`--compress fast`", fast)
    check_equal(bench, BF16, "out.tckpt")
    print_size(bench, "Its size", "out.tckpt", BF16)


def small_tensors(bench: Bench) -> None:
    ours, peer = [], []
    for _ in range(bench.rounds):
        bench.clear_outputs()
        ours.append(float(bench.run(Command("bench_probe save_many out.tckpt"))))
        peer.append(float(change(bench, "save_again", "out.tckpt", "out.safetensors")))
    check_equal(bench, "out.tckpt", "out.safetensors")
    print_times("Saving 100,000 tensors of 64 floats", ours, "`save_file`", peer)
    print_size(bench, "Its size, of the safetensors file", "out.tckpt", "out.safetensors")


def split16(bench: Bench) -> None:
    for work, words in {
        "Narrowing 64 MiB of f32 to f16": "narrow f16",
        "`add` on 64 MiB of f16": "add f16",
        "`add` on 64 MiB of bf16": "add bf16",
        "`add` on 64 MiB of BigDL's form": "add bigdl",
    }.items():
        seconds = list(map(float, bench.run(Command(f"bench_probe {words} {bench.rounds + 1}")).split()))
        print_times(f"{work}, one thread", seconds[2::2], "`memcpy`", seconds[3::2])


def fine_tuning(bench: Bench) -> None:
    change(bench, "fine_tune")
    for kind in ("f32", "bf16", "top"):
        for step in (1, 2, 3):
            old, new = f"{kind}{step - 1}.safetensors", f"{kind}{step}.safetensors"
            save_against(bench, new, "out.tckpt", old)
            change(bench, "zipnn_delta", new, old, "out.znn")
            bench.run(Command(f"zstd -q -f --patch-from={old} {new} -o out.zst"))
            peers = f"{bench.share('out.znn', new)}, {bench.share('out.zst', new)}"
            what = {"top": "f32, last block only"}.get(kind, kind)
            size = bench.share("out.tckpt", new)
            print_row(
                f"distilgpt2 in {what}, step {step}", size, "", "ZipNN's delta, `zstd --patch-from`", peers, "", ""
            )
        for step in range(4):
            (bench.folder / f"{kind}{step}.safetensors").unlink()


ROWS: dict[str, Callable[[Bench], None]] = {
    row.__name__: row for row in (incremental, compress_max, small_tensors, split16, fine_tuning)
}
