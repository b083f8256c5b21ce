"""The scripts that people would write instead of using tensorctl. Each imports only what it needs."""

import json
import sys


def diff(first: str, second: str) -> None:
    from safetensors.torch import load_file

    a, b = load_file(first), load_file(second)
    changes = {}
    for name, tensor in a.items():
        if not tensor.equal(b[name]):
            changes[name] = [int((tensor != b[name]).sum()), float((tensor - b[name]).abs().max())]
    print(json.dumps(changes))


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
