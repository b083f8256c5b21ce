"""Dequantizing and merging adapters, beside the scripts in quantized_peers.py."""

import shlex
import shutil
import sys
from collections.abc import Callable

from harness import HERE, Bench, Command, print_times

OURS = "out.safetensors"


def script(*arguments: object) -> Command:
    return Command(shlex.join([sys.executable, str(HERE / "quantized_peers.py"), *map(str, arguments)]))


def make(bench: Bench, kind: str) -> None:
    bench.run(script(f"make_{kind}", bench.layers))
    bench.need()


def dequantize(bench: Bench, scheme: str, work: str) -> None:
    make(bench, scheme)
    ours, peer = Command(f"tensorctl convert {scheme} {OURS} --dequantize --no-sync"), script(scheme, "out.peer")
    bench.compare(f"`--dequantize`, {work}", ours, "safetensors and torch", peer)
    bench.run(peer)
    bench.run(Command(f"tensorctl diff {OURS} out.peer --atol 0"))
    bench.clear_outputs()
    shutil.rmtree(bench.folder / scheme)


def dequantize_fp8(bench: Bench) -> None:
    dequantize(bench, "fp8", "fp8 in blocks of 128x128 to bf16")


def dequantize_gptq(bench: Bench) -> None:
    dequantize(bench, "gptq", "4-bit GPTQ to f16")


def lora(bench: Bench) -> None:
    make(bench, "lora")
    ours = Command(f"tensorctl convert base {OURS} --lora adapter --no-sync")
    by_hand, by_peft = script("merge", "out.peer"), script("merge_with_peft", "out.peft")
    our_times, hand_times, peft_times = bench.in_turns(ours, by_hand, by_peft)
    hand_memory, peft_memory, our_memory = (bench.peak_memory(each) for each in (by_hand, by_peft, ours))
    work = "`--lora`, rank 16 on every linear layer, bf16"
    print_times(work, our_times, "safetensors and torch", hand_times, (our_memory, hand_memory))
    print_times("The same", our_times, "`merge_and_unload`, `save_pretrained`", peft_times, (our_memory, peft_memory))
    bench.run(by_peft)
    # Sums in another order may round to the neighbouring bf16.
    bench.run(Command(f"tensorctl diff {OURS} out.peft --rtol {2**-7} --atol 1e-8"))
    bench.clear_outputs()
    for name in ("base", "adapter", "merged"):
        shutil.rmtree(bench.folder / name)


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (dequantize_fp8, dequantize_gptq, lora)}
