"""What the writers in this folder share.

Each is run as `python WRITER FOLDER SEED [--fixtures]`. It saves random checkpoints with a real framework, reads them
back with that framework, and lists what it found in NAME.expected. With --fixtures it saves those in testdata.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import xxhash

OUR_NAMES = {"bfloat16": "bf16", "float8_e4m3fn": "f8_e4m3", "float8_e5m2": "f8_e5m2", "bool": "bool"}
OUR_PREFIXES = {"float": "f", "uint": "u", "int": "i", "complex": "c"}


def start():
    """Enters the folder, and returns the arguments."""
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("seed", type=int)
    parser.add_argument("--fixtures", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.chdir(arguments.folder)
    return arguments


def our_dtype(name):
    prefix = name.rstrip("0123456789")
    return OUR_NAMES.get(name) or OUR_PREFIXES[prefix] + name.removeprefix(prefix)


def dtype_and_bytes(values):
    if type(values).__module__.startswith("torch"):
        import torch

        flat = values.detach().reshape(-1).clone(memory_format=torch.contiguous_format)
        return our_dtype(str(values.dtype).removeprefix("torch.")), flat.view(torch.uint8).numpy().tobytes()
    values = np.asarray(values)
    if values.dtype.kind in "OS":
        return "string", b"".join(len(each).to_bytes(8, "little") + each for each in values.reshape(-1))
    if values.dtype.name in ("int4", "uint4"):
        nibbles = np.append(values.astype(np.int8).reshape(-1).view(np.uint8) & 15, np.uint8(0))
        return our_dtype(values.dtype.name), (nibbles[:-1:2] | nibbles[1::2] << 4).tobytes()
    little = values.byteswap() if values.dtype.byteorder == ">" else values
    return our_dtype(values.dtype.name), little.tobytes()


def expect(name, tensors, dtypes=None):
    """A line for each tensor: its hash, dtype, shape and name. `dtypes` has those that NumPy has no name for."""
    lines = []
    for key, values in tensors.items():
        dtype, content = dtype_and_bytes(values)
        shape = list(map(int, values.shape))
        lines.append(f"{xxhash.xxh3_128_hexdigest(content)} {(dtypes or {}).get(key, dtype)} {shape} {key}\n")
    Path(f"{name}.expected").write_text("".join(sorted(lines)))
