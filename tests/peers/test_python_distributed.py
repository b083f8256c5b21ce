"""The plugin for torch.distributed.checkpoint, on real gloo processes."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import ranks
import tensorctl
import torch
import torch.distributed.checkpoint as dcp
from helpers import ROOT, assert_same_tensors, hash_of, hashes, report
from helpers import tensorctl as command
from ranks import launch, matrices
from safetensors.torch import load_file
from tensorctl.distributed import Reader, Writer

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def rank_files(folder):
    return sorted(Path(folder).glob("rank-*.tckpt"))


def failure_of(call):
    with pytest.raises(dcp.CheckpointException) as caught:
        call()
    return str(caught.value.failures[0][0])


def test_four_ranks_save_an_fsdp_model_and_two_and_three_load_it():
    assert launch(4, ranks.train_and_save) == [0] * 4
    assert len(rank_files("plain")) == 4 and len(os.listdir("plain")) == 5
    for size in (2, 3):
        assert launch(size, ranks.resume) == [0] * size

    expected = torch.load("expected.pt")
    assert hashes("later") == {name: hash_of(tensor) for name, tensor in expected.items()}
    assert report("inspect", "later")["metadata"]["adam"]["param_groups"][0]["lr"] == 0.01
    assert tensorctl.verify("later").status == "ok"
    Path("later/config.json").write_text("{}")
    command("convert", "later", "served", "--select", "model")
    assert sorted(os.listdir("served")) == ["config.json", "model.safetensors"]
    weights = {name.removeprefix("model."): tensor for name, tensor in expected.items() if name.startswith("model.")}
    assert_same_tensors(load_file("served/model.safetensors"), weights)
    state = tensorctl.load("plain")
    assert state["step"] == 1 and state["model"]["0.weight"].data_ptr() == state["model"]["3.weight"].data_ptr()


def test_loading_with_another_sharding():
    assert launch(4, ranks.save_matrices, "grid", 1, (2, 2), [0, 1]) == [0] * 4
    assert launch(3, ranks.load_matrices, "grid", 1, (3,), [1]) == [0] * 3
    assert launch(2, ranks.load_matrices, "grid", 1, (2,), [None]) == [0] * 2
    assert_same_tensors(tensorctl.load("grid"), matrices(1))


def test_a_killed_rank_leaves_the_old_checkpoint_whole_and_the_new_one_incomplete():
    assert launch(2, ranks.save_matrices, "old", 1, (2,), [0]) == [0, 0]
    for folder in ("old", "new"):
        assert launch(2, ranks.save_and_die, folder) == [1, -signal.SIGKILL]
    assert launch(2, ranks.load_matrices, "old", 1, (2,), [0]) == [0, 0]
    assert "incomplete" in command("inspect", "new", status=2).stderr
    assert "incomplete" in failure_of(lambda: dcp.load(matrices(0), storage_reader=Reader("new")))

    assert launch(1, ranks.save_and_die, "empty") == [-signal.SIGKILL]
    assert not rank_files("empty") and "incomplete" in command("inspect", "empty", status=2).stderr

    assert len(rank_files("old")) == 3
    Path("old/notes.tckpt").touch()
    dcp.save(matrices(3), storage_writer=Writer("old"))
    assert len(rank_files("old")) == 1 and Path("old/notes.tckpt").exists()
    assert_same_tensors(tensorctl.load("old"), matrices(3))


def test_a_missing_damaged_or_foreign_rank_file_is_named():
    assert launch(2, ranks.save_matrices, "set", 1, (2,), [0]) == [0, 0]
    first, second = rank_files("set")
    content = second.read_bytes()
    damaged = bytearray(content)
    damaged[len(content) // 2] ^= 1
    for bad, words in ((damaged, "checksum"), (content[:-100], "incomplete"), (first.read_bytes() * 2, "another save")):
        second.write_bytes(bad)
        for message in (
            command("verify", "set", status=1).stdout,
            failure_of(lambda: dcp.load(matrices(0), storage_reader=Reader("set"))),
        ):
            assert second.name in message and words in message
    second.unlink()
    assert second.name in command("convert", "set", "x.safetensors", status=2).stderr
    assert launch(2, ranks.load_with_a_missing_file, "set", second.name) == [0, 0]


def test_only_the_chunks_that_are_needed_are_read():
    state = {"a": torch.randn(1 << 20), "b": torch.randn(1 << 20)}
    dcp.save(state, storage_writer=Writer("set"))
    (file,) = rank_files("set")
    file.write_bytes(file.read_bytes().replace(state["b"][:4].numpy().tobytes(), bytes(16)))
    found = {"a": torch.empty(1 << 20)}
    dcp.load(found, storage_reader=Reader("set"))
    assert found["a"].equal(state["a"])
    assert "checksum" in failure_of(lambda: dcp.load(state, storage_reader=Reader("set")))


def test_values_and_targets_of_every_kind():
    state = {
        "w": torch.randn(4, 6), "half": torch.randn(3), "scalar": torch.tensor(2), "empty": torch.empty(0, 3),
        "values": {"milestones": {3, 4}, "pair": (torch.arange(3), "x"), "none": None},
    }  # fmt: skip
    dcp.save(state, storage_writer=Writer("set"))
    found = {"w": torch.empty(6, 4).T, "half": torch.empty(3).half(), "scalar": torch.tensor(0)}
    found |= {"empty": torch.empty(0, 3), "values": dict.fromkeys(state["values"])}
    dcp.load(found, storage_reader=Reader("set"))
    assert repr(found) == repr(state | {"half": state["half"].half()})
    assert repr(tensorctl.load("set")) == repr(state)

    assert "'config'" in failure_of(lambda: dcp.save({"config": range(3)}, storage_writer=Writer("set")))
    assert "already" in failure_of(lambda: dcp.save(state, storage_writer=Writer("set", overwrite=False)))
    assert repr(tensorctl.load("set")) == repr(state)


def test_the_index_follows_its_schema():
    dcp.save({"model": {"w": torch.ones(2, 3)}}, storage_writer=Writer("set"))
    shutil.copytree("set", "copy")
    decoded = subprocess.run(
        ["protoc", "--decode=tensorctl.v1.SetIndex", f"-I{ROOT}/proto", "tensorctl/v1/rank_set.proto"],
        input=Path("copy/index.tcset").read_bytes(), capture_output=True, check=True,
    ).stdout.decode()  # fmt: skip
    assert 'name: "model.w"' in decoded and rank_files("copy")[0].name in decoded
    assert tensorctl.diff("set", "copy/index.tcset").equal
