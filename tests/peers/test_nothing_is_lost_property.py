"""Random saves, conversions and averages in one tree: no step may harm a checkpoint that is not its output.

TENSORCTL_SEEDS=500 runs more sequences than the usual few.
"""

import glob
import json
import os
import random
import re
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import tensorctl as tc
from helpers import BIN

SEEDS = int(os.environ.get("TENSORCTL_SEEDS", "10"))
STEPS = 30
FOLDERS = ["tree", "tree/a", "tree/a", "tree/b"]
NATIVE_NAMES = ["model.tckpt", "latest.tckpt", "best.tckpt", "step.ckpt"]
OTHER_NAMES = ["model.safetensors", "model-1-of-2.safetensors", "pytorch_model.bin", "model.npz", "x.gguf", "x.pt"]
FOLDER_FORMATS = ["tckpt", "tckpt", "safetensors", "safetensors", "pytorch", "npz", "gguf", "onnx", "tensorflow"]


def read(path):
    """None for what is not a readable checkpoint."""
    try:
        with tc.open(path, framework="numpy") as checkpoint:
            return {name: np.array(checkpoint[name]) for name in checkpoint}
    except tc.Error:
        return None


def read_tree():
    found = {str(path): read(path) for path in sorted(Path("tree").rglob("*")) if path.is_file()}
    return {path: tensors for path, tensors in found.items() if tensors}


def are_same(found, expected):
    if found is None or found.keys() != expected.keys():
        return False
    return all(np.array_equal(found[name], values) for name, values in expected.items())


class Sequence:
    def __init__(self, seed):
        self.random = random.Random(seed)
        values = np.random.default_rng(seed)
        self.weights = {name: values.random((32, 64), dtype="f4") for name in "uvw"}
        self.checkpoints = {}
        self.history = []
        self.seen = Counter()

    def some_checkpoint(self):
        """A file, or now and then a folder that opens."""
        path = self.random.choice(list(self.checkpoints))
        folder = os.path.dirname(path)
        return folder if self.random.random() < 0.25 and read(folder) else path

    def some_file(self, names):
        return f"{self.random.choice(FOLDERS)}/{self.random.choice(names)}"

    def save(self):
        # A small change, so that a base is worth using.
        self.weights[self.random.choice("uvw")][self.random.randrange(32)] += 1
        path = self.some_file(NATIVE_NAMES)
        base = self.some_checkpoint() if self.checkpoints and self.random.random() < 0.7 else None
        overwrite = self.random.random() < 0.8
        self.history.append(f"save {path} base={base} overwrite={overwrite}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                result = tc.save(self.weights, path, base=base, overwrite=overwrite, sync=False)
        except tc.Error as error:
            assert re.search("already exists|needs as a base", str(error))
            return set()
        assert are_same(read(path), self.weights)
        self.seen.update(based=bool(result.base), made_standalone=len(result.made_standalone))
        return {path}

    def output_and_flags(self):
        if self.random.random() < 0.5:
            to = self.random.choice(FOLDER_FORMATS)
            output, flags = self.random.choice(FOLDERS) + "/", ["--to", to]
        else:
            output, flags = self.some_file(NATIVE_NAMES[:3] + OTHER_NAMES), []
            to = output.rsplit(".", 1)[1]
        if to in ("safetensors", "gguf") and "-of-" not in output and self.random.random() < 0.5:
            flags += ["--shard-size", self.random.choice(["10kB", "20kB"])]
        if to == "tckpt" and self.random.random() < 0.7:
            flags += ["--base", self.some_checkpoint()]
        for flag, chance in (("--force", 0.8), ("--check", 0.3), ("--dry-run", 0.05)):
            flags += [flag] * (self.random.random() < chance)
        return output, flags

    def convert_or_average(self):
        inputs = [self.some_checkpoint() for _ in range(self.random.choice([1, 1, 2]))]
        sources = [read(path) for path in inputs]
        output, flags = self.output_and_flags()
        words = ["convert", *inputs, output] if len(inputs) == 1 else ["average", *inputs, "--output", output]
        self.history.append(" ".join(words + flags))
        command = [BIN / "tensorctl", *words, *flags, "--no-sync", "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode in (0, 2), done.stderr
        if done.returncode != 0 or "--dry-run" in flags:
            return set()

        said = json.loads(done.stdout)
        mean = {name: np.mean([each[name] for each in sources], 0, "f8").astype("f4") for name in sources[0]}
        assert are_same(read(said["entry"]), mean)
        if output.endswith("/") and not re.search("kept the input|not open as the output", str(said["warnings"])):
            assert are_same(read(output), mean)

        removed = {os.path.normpath(path) for path in said["removed"]}
        stem = re.match(r"[a-z_]+", os.path.basename(output) or "model")[0]
        for path in removed:
            assert "--force" in flags
            assert os.path.dirname(path) == os.path.dirname(output)
            assert re.match(f"(pytorch_)?{stem}[-.]", os.path.basename(path)) or path.endswith("/checkpoint")
            assert not os.path.exists(path)
        self.seen.update(based=bool(said["base"]), made_standalone=len(said["made_standalone"]), removed=len(removed))
        return files_of(os.path.normpath(said["entry"])) | removed

    def step(self):
        is_save = not self.checkpoints or self.random.random() < 0.35
        given_up = self.save() if is_save else self.convert_or_average()
        now = read_tree()
        for path, tensors in self.checkpoints.items():
            assert path in given_up or are_same(now.get(path), tensors), path
        assert not list(Path("tree").rglob(".*"))
        self.checkpoints = now


def files_of(entry):
    """The entry of an output, and its shards or side files."""
    if entry.endswith(".index.json"):
        shards = json.loads(Path(entry).read_text())["weight_map"].values()
        return {entry, *(str(Path(entry).with_name(name)) for name in shards)}
    if entry.endswith(".index"):
        return {entry, entry.replace(".index", ".data-00000-of-00001"), str(Path(entry).with_name("checkpoint"))}
    return set(glob.glob(entry.replace("-00001-of-", "-0000?-of-")))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_other_checkpoint_reads_back_the_same(seed):
    for folder in FOLDERS:
        os.makedirs(folder, exist_ok=True)
    sequence = Sequence(seed)
    try:
        for _ in range(STEPS):
            sequence.step()
    finally:
        print(*sequence.history, sequence.seen, sep="\n")
    # Otherwise the steps were refused, and the sequence showed nothing.
    assert sequence.seen.total() > 0
