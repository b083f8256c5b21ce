"""Writes the input of the benchmark that the first argument names, from "gpt2" or a number of synthetic layers."""

import sys

import torch
from safetensors.torch import load_file, save_file

WIDTH = 1024


def synthetic(layers: int, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    """A transformer's shapes, drawn from N(0, 0.02)."""
    shapes = {"qkv": (3 * WIDTH, WIDTH), "out": (WIDTH, WIDTH), "up": (4 * WIDTH, WIDTH), "down": (WIDTH, 4 * WIDTH)}
    return {
        f"layers.{layer}.{name}.{kind}": (0.02 * torch.randn(size)).to(dtype)
        for layer in range(layers * 4 // dtype.itemsize)
        for name, shape in shapes.items()
        for kind, size in (("weight", shape), ("bias", shape[:1]))
    }


def gpt2(dtype: torch.dtype) -> dict[str, torch.Tensor]:
    from huggingface_hub import hf_hub_download

    tensors = load_file(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    # The attention masks are no weights, and storing their twelve equal copies once would flatter us.
    return {name: tensor.to(dtype) for name, tensor in tensors.items() if not name.endswith(".attn.bias")}


def main(name: str, weights: str) -> None:
    torch.manual_seed(0)
    kind = name.split(".")[0]
    dtype = torch.bfloat16 if kind.endswith("bf16") else torch.float32
    if kind.startswith("channels_last"):
        layout = torch.channels_last
        tensors = {str(n): torch.randn(512, 512, 3, 3).to(dtype, memory_format=layout) for n in range(40)}
    elif kind.startswith("columns"):
        count = int(kind.removeprefix("columns"))
        tensors = {str(n): view for n, view in enumerate(torch.randn(WIDTH, 128 * count).chunk(count, 1))}
    else:
        tensors = gpt2(dtype) if weights == "gpt2" else synthetic(int(weights), dtype)
    if kind.startswith("tuned"):
        tensors = {key: (tensor + 1e-4 * torch.randn(tensor.shape)).to(dtype) for key, tensor in tensors.items()}
    if kind.startswith("transposed"):
        tensors = {key: tensor.t() for key, tensor in tensors.items() if tensor.dim() == 2}
    (torch.save if name.endswith(".pt") else save_file)(tensors, name)


if __name__ == "__main__":
    main(*sys.argv[1:])
