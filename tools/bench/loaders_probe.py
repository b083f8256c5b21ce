"""Times the package beside the other fast formats. Each line of output is a row of rows_python.py, as JSON."""

import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
import ztensor.numpy
from python_probe import Tensors, Work, compare, require_equal, touched
from safetensors.torch import load_file, save_file
from tensorizer import TensorDeserializer, TensorSerializer

# isort: split
# python_probe has put the built package on the path.
import tensorctl

# ztensor's arrays are read-only, and are only read.
warnings.filterwarnings("ignore", "The given NumPy array is not writable")


def main(folder: Path) -> None:
    weights = {name: tensor.clone() for name, tensor in load_file("f32.safetensors").items()}
    arrays = {name: tensor.numpy() for name, tensor in weights.items()}
    ours, safe, zt, tensorized = (str(folder / name) for name in ("a.tckpt", "a.safetensors", "a.zt", "a.tensors"))

    def save() -> None:
        tensorctl.save(weights, ours, sync=False)

    def save_zt() -> None:
        ztensor.numpy.save_file(arrays, zt)

    def save_tensorized() -> None:
        serializer = TensorSerializer(tensorized)
        serializer.write_state_dict(weights)
        serializer.close()

    def clear(_: Work) -> None:
        for path in folder.iterdir():
            path.unlink()

    def evict(_: Work) -> None:
        for path in folder.iterdir():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    # ztensor always syncs, and tensorizer never does.
    compare("`tensorctl.save`, with fsync", lambda: tensorctl.save(weights, ours), "ztensor", save_zt, clear)
    compare("`tensorctl.save`, no fsync", save, "tensorizer", save_tensorized, clear)
    clear(save)
    for write in (save, save_zt, save_tensorized):
        write()
    save_file(weights, safe)
    os.sync()

    loaders: dict[str, Callable[[], Tensors]] = {
        "safetensors": lambda: touched(load_file(safe)),
        "ztensor": lambda: touched({key: torch.from_numpy(each) for key, each in ztensor.numpy.load_file(zt).items()}),
        "tensorizer": lambda: touched(dict(TensorDeserializer(tensorized, device="cpu"))),
    }

    def verified() -> object:
        return touched(tensorctl.load(ours))

    def unverified() -> object:
        return touched(tensorctl.load(ours, verify=False))

    compare("`tensorctl.load`, verified, then summing", verified, "safetensors", loaders["safetensors"], lambda _: None)
    for cache, prepare in (("warm", lambda _: None), ("cold", evict)):
        for name, loader in loaders.items():
            compare(f"`tensorctl.load`, unverified, then summing, {cache}", unverified, name, loader, prepare)
    require_equal(tensorctl.load(ours), weights)
    for loader in loaders.values():
        require_equal(loader(), weights)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(Path(scratch))
