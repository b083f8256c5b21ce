"""The scripts that people would write instead of using tensorctl. Each imports only what it needs."""

import json
import sys
import time
from collections.abc import Callable


def print_seconds(work: Callable[[], object]) -> None:
    """Of a second pass, as with the probe."""
    work()
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start)


def diff(first: str, second: str, part: str = "whole") -> None:
    from safetensors.torch import load_file

    a, b = load_file(first), load_file(second)

    def changes() -> dict[str, list[float]]:
        return {
            name: [int((tensor != b[name]).sum()), float((tensor - b[name]).abs().max())]
            for name, tensor in a.items()
            if not tensor.equal(b[name])
        }

    if part == "loop":
        print_seconds(changes)
    else:
        print(json.dumps(changes()))


def list_header(source: str) -> None:
    from safetensors import safe_open

    with safe_open(source, "np") as file:
        for name in file.keys():  # noqa: SIM118
            print(name, file.get_slice(name).get_dtype(), file.get_slice(name).get_shape())


def contiguous(source: str) -> None:
    import torch

    torch.set_num_threads(1)
    tensors = torch.load(source, weights_only=True, mmap=True)
    print_seconds(lambda: [tensor.contiguous().shape for tensor in tensors.values()])


def zipnn(source: str, packed_by_us: str, rounds: str) -> None:
    """In memory, a tensor at a time, and in turns with our probe, so that torch is imported only once."""
    import collections
    import subprocess

    from harness import BIN
    from safetensors.torch import load_file
    from zipnn import ZipNN

    tensors = load_file(source).values()
    times: dict[str, list[float]] = collections.defaultdict(list)
    for threads in ["1", "2"] * (int(rounds) + 1):
        coder = ZipNN(input_format="torch", threads=int(threads))
        size, packing, unpacking = 0, 0.0, 0.0
        for tensor in tensors:
            # It overwrites its input.
            copy = tensor.clone()
            start = time.perf_counter()
            packed = coder.compress(copy)
            middle = time.perf_counter()
            unpacked = coder.decompress(packed)
            packing, unpacking = packing + middle - start, unpacking + time.perf_counter() - middle
            size += len(packed)
            if len(times) == 0 and not unpacked.equal(tensor):
                raise SystemExit("ZipNN changed a tensor")
        for work, file, seconds in (("compress", source, packing), ("decompress", packed_by_us, unpacking)):
            times[f"zipnn {work} {threads}"].append(seconds)
            times[f"ours {work} {threads}"].append(
                float(subprocess.check_output([BIN / "bench_probe", work, file, threads]))
            )
    print(json.dumps({"size": size} | {name: each[1:] for name, each in times.items()}))


def cast(source: str, target: str) -> None:
    from safetensors.torch import load_file, save_file

    save_file({name: tensor.half() for name, tensor in load_file(source).items()}, target)


def torch_to_safetensors(source: str, target: str) -> None:
    import torch
    from safetensors.torch import save_file

    save_file(torch.load(source, weights_only=True), target)


def torch_list(source: str) -> None:
    import torch

    for name, tensor in torch.load(source, weights_only=True, mmap=True).items():
        print(name, tensor.dtype, list(tensor.shape))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
