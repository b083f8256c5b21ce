"""Saves a model with DeepSpeed or Orbax, and converts the latter as a user's script would."""

import os
import sys
from importlib import import_module
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/frameworks/writers"))

WIDTH = 1024
SHAPES = {"qkv": (3 * WIDTH, WIDTH), "out": (WIDTH, WIDTH), "up": (4 * WIDTH, WIDTH), "down": (WIDTH, 4 * WIDTH)}


def train_zero3(layers: int) -> None:
    """One step, so that the optimizer files hold Adam's moments as real ones do."""
    import torch

    torch.manual_seed(0)
    sizes = [(WIDTH, 3 * WIDTH), (3 * WIDTH, WIDTH)] * 2
    model = torch.nn.Sequential(*(torch.nn.Linear(*size) for _ in range(layers) for size in sizes))
    engine = import_module("cpu_deepspeed").engine_for(model, model.parameters(), 3, reduce_bucket_size=1 << 24)
    engine.backward(engine(torch.randn(2, WIDTH)).square().mean())
    engine.step()
    engine.save_checkpoint("zero3")


def make_zero3(layers: str) -> None:
    import_module("cpu_deepspeed")
    import_module("gloo_ranks").launch(4, train_zero3, int(layers))


def make_orbax(layers: str) -> None:
    import numpy as np

    random = np.random.default_rng(0)
    tree = {
        f"layer_{layer}": {name: 0.02 * random.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
        for layer in range(int(layers))
    }
    with import_module("orbax.checkpoint").StandardCheckpointer() as checkpointer:
        checkpointer.save(Path("orbax").resolve(), tree)


def restore_orbax(output: str) -> None:
    from safetensors.numpy import save_file

    tree = import_module("orbax.checkpoint").StandardCheckpointer().restore(Path("orbax").resolve())
    save_file({f"{layer}.{name}": array for layer, arrays in tree.items() for name, array in arrays.items()}, output)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
