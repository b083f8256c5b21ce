"""Writes one input of the benchmark, named by the first argument: weights drawn from N(0, 0.02)."""

import sys

import torch
from safetensors.torch import save_file

WIDTH = 1024


def weights(layers: int, dtype: torch.dtype, drift: float = 0) -> dict[str, torch.Tensor]:
    """A transformer's shapes. With `drift`, the same weights a little further into training."""
    start, moves = torch.Generator().manual_seed(0), torch.Generator().manual_seed(1)
    shapes = {"qkv": (3 * WIDTH, WIDTH), "out": (WIDTH, WIDTH), "up": (4 * WIDTH, WIDTH), "down": (WIDTH, 4 * WIDTH)}
    tensors = {}
    for layer in range(layers):
        for name, shape in shapes.items():
            for kind, size in (("weight", shape), ("bias", shape[:1])):
                values = 0.02 * torch.randn(size, generator=start)
                if drift:
                    values += drift * torch.randn(size, generator=moves)
                tensors[f"layers.{layer}.{name}.{kind}"] = values.to(dtype)
    return tensors


def main(name: str, layers: int) -> None:
    kind = name.split(".")[0]
    tensors = (
        weights(2 * layers, torch.bfloat16)
        if kind == "bf16"
        else weights(layers, torch.float32, 1e-4 if kind == "tuned" else 0)
    )
    (torch.save if name.endswith(".pt") else save_file)(tensors, name)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
