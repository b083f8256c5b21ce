"""Sequences of steps that could make a readable checkpoint unreadable, or hide a new one behind an old one."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorctl as tc
import torch
import torch.distributed.checkpoint as dcp
from helpers import BIN, assert_same_tensors, report, tensorctl
from safetensors.torch import load_file, save_file
from tensorctl.distributed import Writer


@pytest.fixture
def steps():
    """Four states that differ in a row each, also saved as 0.safetensors and so on."""
    weight, states = torch.rand(128, 128, generator=torch.Generator().manual_seed(0)), []
    for step in range(4):
        weight[step] += 1
        states.append({"w": weight.clone(), "v": weight[-64:] * 2})
        save_file(states[-1], f"{step}.safetensors")
    return states


def assert_holds(path, expected):
    assert_same_tensors(tc.load(path, framework="torch"), expected)


def save_on(base, state, path):
    os.makedirs(Path(path).parent, exist_ok=True)
    assert tc.save(state, path, base=base, sync=False).base


def test_force_does_not_remove_the_base_of_the_input(steps):
    tensorctl("convert", "0.safetensors", "run/", "--to", "tckpt")
    save_on("run/model.tckpt", steps[1], "run/step1.tckpt")
    for flags in ([], ["--force"]):
        assert "needs it as a base" in tensorctl("convert", "run/step1.tckpt", "run/", *flags, status=2).stderr
    assert_holds("run/model.tckpt", steps[0])
    assert_holds("run/step1.tckpt", steps[1])


def test_an_input_stands_alone_before_its_base_becomes_the_output(steps):
    tc.save(steps[0], "a.tckpt")
    save_on("a.tckpt", steps[1], "b.tckpt")
    said = report("convert", "b.tckpt", "a.tckpt", "--include", "v", "--force", "--check")
    assert said["made_standalone"] == ["b.tckpt"]
    assert_holds("a.tckpt", {"v": steps[1]["v"]})
    assert_holds("b.tckpt", steps[1])


def test_force_keeps_inputs_that_are_named_like_shards(steps):
    os.mkdir("cv")
    folds = [shutil.copy(f"{fold}.safetensors", f"cv/model-{fold}-of-3.safetensors") for fold in (1, 2, 3)]
    assert report("average", *folds, "--output", "cv/", "--force")["removed"] == []
    for path, state in zip(folds, steps[1:], strict=True):
        assert_same_tensors(load_file(path), state)
    mean = {name: (sum(state[name].double() for state in steps[1:]) / 3).float() for name in "wv"}
    assert_holds("cv", mean)


@pytest.mark.parametrize(
    "best", ["run/a/best.tckpt", "run/a/best", "run/best.tckpt", "run/a/in/best.ckpt", "run/b/best.pt"]
)
@pytest.mark.filterwarnings("ignore:.*despite its name")
def test_a_file_stands_alone_before_its_base_is_replaced(steps, best):
    os.makedirs("run/a")
    tc.save(steps[0], "run/a/latest.tckpt")
    save_on("run/a/latest.tckpt", steps[1], best)
    os.chmod(best, 0o640)
    before = os.stat(best)
    assert tc.save(steps[2], "run/a/latest.tckpt").made_standalone == [best]
    assert_holds(best, steps[1])
    assert_holds("run/a/latest.tckpt", steps[2])
    assert (os.stat(best).st_mode, os.stat(best).st_mtime_ns) == (before.st_mode, before.st_mtime_ns)


def test_only_the_next_link_is_rewritten_and_only_where_values_change(steps):
    tc.save(steps[0], "a.tckpt")
    save_on("a.tckpt", steps[1], "b.tckpt")
    save_on("b.tckpt", steps[2], "c.tckpt")
    before = {name: Path(name).read_bytes() for name in ("b.tckpt", "c.tckpt")}
    assert report("convert", "a.tckpt", "a.tckpt", "--compress", "fast", "--force")["made_standalone"] == []
    assert report("convert", "3.safetensors", "a.tckpt", "--force", "--dry-run")["made_standalone"] == ["b.tckpt"]
    assert Path("b.tckpt").read_bytes() == before["b.tckpt"]
    assert '"b.tckpt" needs the old output' in tensorctl("convert", "3.safetensors", "a.tckpt", "--force").stderr
    assert Path("c.tckpt").read_bytes() == before["c.tckpt"]
    assert_holds("c.tckpt", steps[2])


def test_a_dependent_that_is_lost_already_does_not_block_a_save(steps):
    tc.save(steps[0], "a.tckpt")
    save_on("a.tckpt", steps[1], "b.tckpt")
    tc.save({name: -tensor for name, tensor in steps[0].items()}, "other.tckpt")
    os.replace("other.tckpt", "a.tckpt")
    assert "already unreadable" in tensorctl("convert", "2.safetensors", "a.tckpt", "--force").stderr
    assert_holds("a.tckpt", steps[2])


def test_racing_saves_on_each_other_make_no_circle():
    state = {"w": torch.rand(1 << 18)}
    for _ in range(5):
        for name in ("a.tckpt", "b.tckpt"):
            tc.save(state, name, sync=False)
        with ThreadPoolExecutor(2) as pool:
            saves = [pool.submit(tc.save, state, f"{x}.tckpt", base=f"{y}.tckpt", sync=False) for x, y in ("ab", "ba")]
        # A save that starts after the other has ended would replace its own base.
        assert all(save.exception() is None or "needs as a base" in str(save.exception()) for save in saves)
        assert sum(save.exception() is None and save.result().base is not None for save in saves) == 1
        assert_holds("a.tckpt", state)
        assert_holds("b.tckpt", state)


def test_a_chain_through_sibling_folders_stays_within_the_path_limit():
    state, base = {"w": torch.rand(5000)}, None
    for step in range(30):
        path = f"{step:0200}/model.tckpt"
        os.mkdir(Path(path).parent)
        state["w"][step] += 1
        assert bool(tc.save(state, path, base=base, sync=False).base) == (step > 0)
        base = path
    assert_holds(base, state)


def test_resharding_a_base_in_place_keeps_what_is_based_on_it(steps):
    tensorctl("convert", "0.safetensors", "hf/")
    assert report("convert", "1.safetensors", "tuned.tckpt", "--base", "hf")["base"]
    assert report("convert", "hf", "hf", "--shard-size", "40kB", "--force")["removed"] == ["hf/model.safetensors"]
    assert_holds("hf", steps[0])
    assert_holds("tuned.tckpt", steps[1])


@pytest.mark.parametrize("to", ["gguf", "npz", "onnx", "tensorflow", "pytorch"])
def test_older_weights_in_another_format_do_not_hide_the_output(steps, to):
    tensorctl("convert", "0.safetensors", "m/")
    Path("m/config.json").write_text("{}")
    assert "loaded instead" in tensorctl("convert", "1.safetensors", "m/", "--to", to, status=2).stderr
    assert_holds("m", steps[0])
    assert report("convert", "1.safetensors", "m/", "--to", to, "--force")["removed"] == ["m/model.safetensors"]
    assert_holds("m", steps[1])
    assert Path("m/config.json").exists()


def test_force_does_not_remove_a_stranger_that_hides_the_output(steps):
    os.mkdir("m")
    shutil.copy("0.safetensors", "m/best.safetensors")
    done = tensorctl("convert", "1.safetensors", "m/", "--to", "gguf", "--force", status=2)
    assert "not an older form of it" in done.stderr
    assert os.listdir("m") == ["best.safetensors"]


@pytest.mark.parametrize("writer", [Writer, dcp.FileSystemWriter])
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint_does_not_hide_the_output(steps, writer):
    dcp.save(steps[0], storage_writer=writer("m"))
    old = {f"m/{name}" for name in os.listdir("m")}
    tensorctl("convert", "1.safetensors", "m/", status=2)
    assert_holds("m", steps[0])
    assert set(report("convert", "1.safetensors", "m/", "--force", "--check")["removed"]) == old
    assert_holds("m", steps[1])


def test_the_advice_after_a_killed_set_recovers_it(steps):
    tensorctl("convert", "0.safetensors", "m/", "--shard-size", "40kB")
    # What a kill leaves between the removal of the old set and the first rename.
    names = sorted(os.listdir("m"))
    for name in names:
        os.rename(f"m/{name}", f"m/.{name}.00a2e4c50.tensorctl.tmp")
    done = tensorctl("inspect", "m", status=2)
    assert "a save was interrupted" in done.stdout + done.stderr
    assert "rename each .NAME.NUMBER.tensorctl.tmp to NAME" in done.stdout + done.stderr
    for name in names:
        os.rename(f"m/.{name}.00a2e4c50.tensorctl.tmp", f"m/{name}")
    assert_holds("m", steps[0])


@pytest.mark.parametrize("compress", [None, "fast"])
def test_a_tensor_that_changes_during_a_save_gives_a_sound_file(compress):
    weight, stop = np.zeros(1 << 20, "f4"), threading.Event()

    def train():
        while not stop.is_set():
            np.add(weight, 1, out=weight)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(train)
        try:
            for _ in range(8):
                tc.save({"w": weight}, "a.tckpt", compress=compress, sync=False)
                assert tc.verify("a.tckpt").ok
        finally:
            stop.set()


def nested(levels):
    return [nested(levels - 1)] if levels else 1


@pytest.mark.parametrize("state", [{"a": nested(250)}, {"n" * 70_000: np.ones(1)}], ids=["nesting", "name"])
def test_a_save_that_would_not_load_replaces_nothing(steps, state):
    tc.save(steps[0], "a.tckpt")
    with pytest.raises(tc.Error, match=r"nest|deep|max_name_bytes"):
        tc.save(state, "a.tckpt")
    assert_holds("a.tckpt", steps[0])


def test_a_base_under_another_spelling_is_not_replaced(steps):
    tc.save(steps[0], "Base.tckpt")
    # Where letter case counts, a hard link gives what other file systems do: two names for one file.
    if not os.path.exists("base.tckpt"):
        os.link("Base.tckpt", "base.tckpt")
    done = tensorctl("convert", "1.safetensors", "base.tckpt", "--base", "Base.tckpt", "--force", status=2)
    assert "needs as a base" in done.stderr
    assert_holds("base.tckpt", steps[0])


def test_a_non_blocking_stdin_is_waited_for(steps):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with subprocess.Popen([BIN / "tensorctl", "convert", "-", "out.tckpt"], stdin=reading) as command:
        os.close(reading)
        content = Path("0.safetensors").read_bytes()
        with open(writing, "wb") as pipe:
            # More than a pipe holds, so the command is reading by the time this returns.
            pipe.write(content[:-100])
            pipe.flush()
            with pytest.raises(subprocess.TimeoutExpired):
                command.wait(0.2)
            pipe.write(content[-100:])
    assert command.returncode == 0
    assert_holds("out.tckpt", steps[0])
