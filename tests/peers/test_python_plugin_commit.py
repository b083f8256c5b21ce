"""What the distributed plugin commits: with unusual planners, and in a folder that others use too."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorctl
import torch
import torch.distributed.checkpoint as dcp
from helpers import assert_same_tensors
from helpers import tensorctl as command
from tensorctl.distributed import Reader, Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled", "ignore:Detected an existing")


def state(scale):
    return {"a": torch.tensor([1.1, 2.2]) * scale, "b": torch.tensor([3.3, 4.4]) * scale}


def loaded(reader):
    found = state(0)
    dcp.load(found, storage_reader=reader)
    return found


def failure_of(call):
    with pytest.raises(dcp.CheckpointException) as caught:
        call()
    return str(caught.value.failures[0][0])


class Casts(dcp.DefaultSavePlanner):
    def transform_object(self, item, value):
        return value.half()


class ReusesBuffer(dcp.DefaultSavePlanner):
    buffer = torch.empty(2)

    def resolve_data(self, item):
        return self.buffer.copy_(super().resolve_data(item))


class Reshapes(dcp.DefaultSavePlanner):
    def transform_object(self, item, value):
        return value[:1]


@pytest.mark.parametrize("planner", [Casts, ReusesBuffer])
def test_a_planner_gets_the_same_values_as_from_torchs_writer(planner):
    dcp.save(state(1), checkpoint_id="torch", planner=planner())
    dcp.save(state(9), storage_writer=Writer("set"))
    dcp.save(state(1), storage_writer=Writer("set"), planner=planner())
    expected = loaded(dcp.FileSystemReader("torch"))
    assert_same_tensors(loaded(Reader("set")), expected)
    assert_same_tensors({name: each.float() for name, each in tensorctl.load("set").items()}, expected)


class Misreports(Writer):
    """As if a rank had written something else than it reports."""

    def __init__(self, path, **changes):
        super().__init__(path)
        self.changes = changes

    def finish(self, metadata, results):
        vars(results[0][0].storage_data).update(self.changes)
        super().finish(metadata, results)


@pytest.mark.parametrize(
    ("save", "words"),
    [
        (lambda: dcp.save(state(1), storage_writer=Writer("set"), planner=Reshapes()), "planned a piece of [2]"),
        (lambda: dcp.save(state(1), storage_writer=Misreports("set", dtype="f16")), "would not open"),
        (lambda: dcp.save(state(1), storage_writer=Misreports("set", tensor="c")), "would not open"),
        (lambda: dcp.save(state(1), storage_writer=Misreports("set", tensor="b")), "would not open"),
    ],
)
def test_a_set_that_would_not_open_replaces_nothing(save, words):
    dcp.save(state(9), storage_writer=Writer("set"))
    assert words in failure_of(save)
    assert_same_tensors(loaded(Reader("set")), state(9))
    assert_same_tensors(tensorctl.load("set"), state(9))


def test_after_torchs_writer_no_reader_gets_the_old_values():
    dcp.save(state(9), checkpoint_id="both")
    assert "already" in failure_of(lambda: dcp.save(state(1), storage_writer=Writer("both", overwrite=False)))
    assert "would not open" in failure_of(lambda: dcp.save(state(1), storage_writer=Misreports("both", tensor="c")))
    assert_same_tensors(tensorctl.load("both"), state(9))

    dcp.save(state(1), storage_writer=Writer("both"))
    assert_same_tensors(tensorctl.load("both"), state(1))
    assert_same_tensors(loaded(Reader("both")), state(1))
    assert "metadata" in failure_of(lambda: loaded(dcp.FileSystemReader("both"))).lower()

    Path("both/.metadata.replaced").rename("both/.metadata")
    assert_same_tensors(loaded(dcp.FileSystemReader("both")), state(9))


def test_before_torchs_writer_no_reader_gets_the_old_values():
    dcp.save(state(9), storage_writer=Writer("both"))
    dcp.save(state(1), checkpoint_id="both")
    with pytest.raises(tensorctl.InvalidArgumentError, match="two checkpoints"):
        tensorctl.load("both")
    assert "two checkpoints" in failure_of(lambda: loaded(Reader("both")))
    assert "two checkpoints" in command("inspect", "both", status=2).stderr
    assert_same_tensors(tensorctl.load("both/.metadata"), state(1))

    dcp.save(state(2), storage_writer=Writer("both"))
    assert_same_tensors(tensorctl.load("both"), state(2))


def test_a_copy_of_an_index_keeps_its_rank_files():
    dcp.save(state(9), storage_writer=Writer("set"))
    shutil.copy("set/index.tcset", "set/best.tcset")
    for scale in (1, 2):
        dcp.save(state(scale), storage_writer=Writer("set"))
    assert len(list(Path("set").glob("rank-*"))) == 2
    assert_same_tensors(tensorctl.load("set/best.tcset"), state(9))
    assert_same_tensors(tensorctl.load("set"), state(2))


def test_a_file_system_that_cannot_sync_folders():
    Path("fsync.c").write_text(
        "#include <errno.h>\n#include <sys/stat.h>\n"
        "int fsync(int file) { struct stat s; fstat(file, &s); errno = EINVAL; return S_ISDIR(s.st_mode) ? -1 : 0; }\n"
    )
    subprocess.run(["cc", "-shared", "-fPIC", "fsync.c", "-o", "fsync.so"], check=True)
    code = (
        "import torch, torch.distributed.checkpoint as dcp; from tensorctl.distributed import Writer\n"
        "dcp.save({'w': torch.ones(2)}, storage_writer=Writer('new/set'))"
    )
    environment = {"PYTHONPATH": str(Path(tensorctl.__file__).parents[1]), "LD_PRELOAD": os.path.abspath("fsync.so")}
    subprocess.run([sys.executable, "-c", code], env=os.environ | environment, check=True)
    assert_same_tensors(tensorctl.load("new/set"), {"w": torch.ones(2)})
