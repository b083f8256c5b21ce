"""Real processes that are killed, or that race each other."""

import os
import random
import subprocess
import time

import numpy as np
import pytest
from helpers import BIN, hashes, tensorctl

OUTPUTS = {"file": ("out/m.tckpt", []), "set": ("out/", ["--shard-size", "100kB"])}


@pytest.fixture
def versions():
    os.mkdir("out")
    for version in (0, 1):
        np.savez(f"{version}.npz", **{f"t{index}": np.full(20_000, version + index / 64, "f4") for index in range(24)})
    return [hashes("0.npz"), hashes("1.npz")]


def start_writer(version, kind, *more):
    output, flags = OUTPUTS[kind]
    return subprocess.Popen([BIN / "tensorctl", "convert", f"{version}.npz", output, "--force", "-q", *flags, *more])


def temporary_files():
    return [name for name in os.listdir("out") if name.startswith(".")]


@pytest.mark.parametrize("kind", OUTPUTS)
def test_a_killed_writer_leaves_a_whole_checkpoint_and_the_next_one_tidies_up(versions, kind):
    generator, output, killed = random.Random(1), OUTPUTS[kind][0], 0
    for _ in range(12):
        start = time.monotonic()
        assert start_writer(0, kind, "--check").wait() == 0
        duration = time.monotonic() - start
        assert temporary_files() == []
        writer = start_writer(1, kind, "--check")
        time.sleep(generator.uniform(0, duration))
        writer.kill()
        killed += writer.wait() != 0
        if kind == "set" and not os.path.exists("out/model.safetensors.index.json"):
            # Caught while renaming: each part is in place or still staged.
            assert any("index.json" in name for name in temporary_files())
        else:
            assert hashes(output) in versions
    assert killed > 0


@pytest.mark.parametrize("kind", OUTPUTS)
def test_racing_writers_leave_one_of_their_checkpoints(versions, kind):
    for _ in range(10):
        writers = [start_writer(version, kind, "--no-sync") for version in (0, 1, 0, 1)]
        assert [writer.wait() for writer in writers] == [0] * 4
        assert hashes(OUTPUTS[kind][0]) in versions
        assert temporary_files() == []


def test_more_shards_than_open_files(versions):
    def under_limit(*arguments):
        subprocess.run(["prlimit", "--nofile=16", BIN / "tensorctl", *arguments, "--threads", "2"], check=True)

    under_limit("convert", "0.npz", "out/", "--shard-size", "100kB", "--check", "--no-sync")
    assert len(os.listdir("out")) == 25
    under_limit("convert", "out", "m.tckpt")
    under_limit("diff", "out", "out")
    tensorctl("diff", "m.tckpt", "0.npz")
