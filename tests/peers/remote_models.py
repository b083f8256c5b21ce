"""Seeded inputs for the tests of remote stores."""

import json
from pathlib import Path

import numpy
from helpers import tensorctl
from safetensors.numpy import save_file

MIB = 1 << 20


def write_model(path, mib=1.0, seed=0, count=4):
    random = numpy.random.default_rng(seed)
    rows = max(1, int(mib * MIB / count / 1024))
    tensors = {f"layer.{n}.weight": random.random((rows, 256), dtype=numpy.float32) for n in range(count)}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path)
    return tensors


def write_shards(folder, count=3, seed=0):
    write_model(f"{folder}.safetensors", mib=count / 4, seed=seed, count=count)
    tensorctl("convert", f"{folder}.safetensors", f"{folder}/", "--shard-size", "300KB")
    Path(folder, "config.json").write_text(json.dumps({"seed": seed}))


def failure(*arguments):
    """All that a failing command says, in words and in JSON."""
    done = tensorctl(*arguments, "--json", status=2)
    return done.stderr + done.stdout
