"""Times loading to a GPU and saving from it beside the peers, checks the values, and prints the times as JSON."""

import gc
import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import tensorctl
import torch
import torch.distributed.checkpoint as dcp

Weights = dict[str, torch.Tensor]
PLAIN = "gpu.safetensors"


def make_weights(kind: str, layers: int) -> Weights:
    """A Llama's shapes, 8 GB in 16 layers, or 20,000 experts' of 128 KiB."""
    matrices = {"q": (4096, 4096), "k": (1024, 4096), "v": (1024, 4096), "o": (4096, 4096), "norm": (1, 4096)}
    matrices |= {"gate": (14336, 4096), "up": (14336, 4096), "down": (4096, 14336)}
    shapes = {f"layers.{layer}.{name}": shape for layer in range(layers) for name, shape in matrices.items()}
    shapes = shapes | {"embed": (128256, 4096)} if kind == "large" else {f"e.{n}": (256, 256) for n in range(20_000)}
    torch.manual_seed(0)
    return {name: (0.02 * torch.randn(shape, device="cuda")).bfloat16() for name, shape in shapes.items()}


def with_instanttensor() -> Weights:
    import instanttensor

    with instanttensor.safe_open(PLAIN, framework="pt", device=0) as file:
        return dict(file.tensors())


def with_fastsafetensors() -> Weights:
    import fastsafetensors

    with fastsafetensors.fastsafe_open([PLAIN], device="cuda:0", nogds=True) as file:
        return {name: file.get_tensor(name).clone() for name in list(file.keys())}


def with_runai() -> Weights:
    import runai_model_streamer

    with runai_model_streamer.SafetensorsStreamer() as streamer:
        streamer.stream_file(PLAIN, device="cuda:0")
        return {name: tensor.cuda() for name, tensor in streamer.get_tensors()}


def with_dcp(like: Weights) -> Weights:
    state = {name: torch.empty_like(tensor) for name, tensor in like.items()}
    dcp.load(state, checkpoint_id="gpu.dcp")
    return state


def drop_from_cache() -> None:
    for path in filter(Path.is_file, [*Path().glob("gpu.*"), *Path("gpu.dcp").iterdir()]):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def remove(pattern: str) -> None:
    for path in Path().glob(pattern):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def timed(
    work: Callable[[], Any], before: Callable[[], object], check: Callable[[Any], None], rounds: int
) -> list[float]:
    """The first round only warms up."""
    times = []
    for _ in range(rounds + 1):
        before()
        gc.collect()
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        check(result)
        del result
    return times[1:]


def time_loads(weights: Weights, rounds: int, check: Callable[[Weights], None]) -> dict[str, list[float]]:
    loaders: dict[str, Callable[[], Weights]] = {
        name: partial(tensorctl.load, name, device="cuda") for name in ("gpu.tckpt", "gpu.packed.tckpt", PLAIN)
    }
    loaders |= {"InstantTensor": with_instanttensor, "fastsafetensors": with_fastsafetensors, "Run:ai": with_runai}
    loaders |= {"safetensors": partial(safetensors.torch.load_file, PLAIN, "cuda"), "DCP": partial(with_dcp, weights)}
    times: dict[str, list[float]] = {}
    for cache, backend, before in (("warm", "BUFFERED", gc.collect), ("cold", "", drop_from_cache)):
        # Its default goes around the page cache.
        os.environ.pop("INSTANTTENSOR_BACKEND", None)
        os.environ.update({"INSTANTTENSOR_BACKEND": backend} if backend else {})
        times |= {f"{cache} {name}": timed(load, before, check, rounds) for name, load in loaders.items()}
    return times


def time_saves(weights: Weights, rounds: int, check: Callable[[Weights], None]) -> dict[str, list[float]]:
    def check_output(pending: object) -> None:
        getattr(pending, "result", lambda: None)()
        check(tensorctl.load(next(Path().glob("out.*")), device="cuda"))

    writer = dcp.FileSystemWriter("out.dcp", sync_files=False, cache_staged_state_dict=True)
    savers: dict[str, Callable[[], object]] = {
        "save": partial(tensorctl.save, weights, "out.tckpt", sync=False),
        "save_file": partial(safetensors.torch.save_file, weights, "out.safetensors"),
        "pinned": partial(tensorctl.save_async, weights, "out.tckpt", sync=False),
        "device": partial(tensorctl.save_async, weights, "out.tckpt", sync=False, staging="device"),
        "async_save": partial(dcp.async_save, weights, storage_writer=writer, checkpoint_id="out.dcp"),
    }
    return {name: timed(save, partial(remove, "out.*"), check_output, rounds) for name, save in savers.items()}


def main(kind: str, layers: str, rounds: str) -> None:
    weights = make_weights(kind, int(layers))

    def check(found: Weights) -> None:
        if not all(found[name].is_cuda and found[name].equal(tensor) for name, tensor in weights.items()):
            raise SystemExit("the values differ")

    safetensors.torch.save_file(weights, PLAIN)
    tensorctl.save(weights, "gpu.tckpt")
    tensorctl.save(weights, "gpu.packed.tckpt", compress="fast")
    dcp.save(weights, checkpoint_id="gpu.dcp")
    os.sync()
    times = time_loads(weights, int(rounds), check)
    remove("gpu.*")
    print(json.dumps(times | time_saves(weights, int(rounds), check)))
    remove("out.*")


if __name__ == "__main__":
    main(*sys.argv[1:])
