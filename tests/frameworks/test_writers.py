"""Each script in writers/ saves fresh random checkpoints with a real framework. SEED=n repeats a run."""

import json
import os
import random
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.large

SEED = int(os.environ.get("SEED") or random.randrange(1 << 30))
WRITERS = sorted(Path(__file__).parent.glob("writers/write_*.py"))


def listing(tensorctl, path):
    tensors = json.loads(tensorctl("inspect", path, "--hash", "--json"))["tensors"]
    return sorted(f"{each['xxh128']} {each['dtype']} {each['shape']} {each['name']}" for each in tensors)


@pytest.mark.parametrize("writer", WRITERS, ids=lambda path: path.stem.removeprefix("write_"))
def test_we_read_what_the_framework_reads(tensorctl, run, writer):
    print(f"SEED={SEED}")
    run(sys.executable, writer, ".", SEED)
    lists = sorted(Path().glob("*.expected"))
    assert len(lists) >= 3
    for expected in lists:
        saved = expected.with_suffix("")
        assert listing(tensorctl, saved) == expected.read_text().splitlines(), saved
        tensorctl("verify", saved)
        tensorctl("convert", saved, "copy.tckpt", "--force", "--no-sync")
        assert listing(tensorctl, "copy.tckpt") == expected.read_text().splitlines(), saved
