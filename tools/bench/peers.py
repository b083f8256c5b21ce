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


def zipnn(work: str, source: str, threads: str) -> None:
    """A tensor at a time, in memory. It overwrites its input, so each gets a copy that is not timed."""
    from safetensors.torch import load_file
    from zipnn import ZipNN

    coder = ZipNN(input_format="torch", threads=int(threads))
    totals = {"size": 0.0, "compress": 0.0, "decompress": 0.0}
    for tensor in load_file(source).values():
        copy = tensor.clone()
        start = time.perf_counter()
        packed = coder.compress(copy)
        totals["compress"] += time.perf_counter() - start
        totals["size"] += len(packed)
        start = time.perf_counter()
        unpacked = coder.decompress(packed) if work == "decompress" else tensor
        totals["decompress"] += time.perf_counter() - start
        if unpacked is not tensor and not unpacked.equal(tensor):
            raise SystemExit("ZipNN changed a tensor")
    print(totals[work])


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
