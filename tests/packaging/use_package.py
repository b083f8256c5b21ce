"""The main job, in an environment that has the installed package and no torch."""

import importlib.metadata
import importlib.util
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import tensorctl

assert importlib.util.find_spec("torch") is None
weights = np.random.default_rng(0).normal(size=(1000, 1000)).astype(ml_dtypes.bfloat16)
tensorctl.save_async({"w": weights, "tied": weights, "step": 3}, "a.tckpt", compress="fast").result()
found = tensorctl.load("a.tckpt")
assert found["w"].tobytes() == weights.tobytes() and np.shares_memory(found["w"], found["tied"]) and found["step"] == 3
subprocess.run(["tensorctl", "convert", "a.tckpt", "b.safetensors", "--quiet"], check=True)
assert tensorctl.diff("a.tckpt", "b.safetensors").equal
assert subprocess.run(["tensorctl", "verify", "missing"], capture_output=True, check=False).returncode == 2

package = Path(tensorctl.__file__).parent
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
assert tensorctl.__version__ == importlib.metadata.version("tensorctl")
# Whichever of these are shared libraries come from the package itself.
for path in re.findall(r"/\S+\.so\S*", Path("/proc/self/maps").read_text()):
    if re.match(r"lib(protobuf|re2|snappy|deflate|md)\b", Path(path).name):
        assert Path(path).resolve().is_relative_to(package.resolve()), path
