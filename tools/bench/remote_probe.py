"""Prints the seconds that LOADER takes to bring the tensors of URL into memory, and checks them against FILE."""

import sys
import time

import torch
from safetensors.torch import load_file


def main(loader: str, url: str, file: str) -> None:
    if loader == "tensorctl":
        import tensorctl

        start = time.perf_counter()
        tensors = tensorctl.load(url)
    else:
        from runai_model_streamer import SafetensorsStreamer

        start = time.perf_counter()
        with SafetensorsStreamer() as streamer:
            streamer.stream_file(url)
            # It lends its buffer, so its manual has the caller copy each tensor.
            tensors = {name: tensor.clone() for name, tensor in streamer.get_tensors()}
    seconds = time.perf_counter() - start
    if not all(torch.equal(tensors[name], tensor) for name, tensor in load_file(file).items()):
        raise SystemExit(f"{loader} loaded other values")
    print(seconds)


main(*sys.argv[1:])
