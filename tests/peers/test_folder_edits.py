"""Configs, companions and links in hand-made folders, and the everyday edits and gates."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import tensorctl as tc
import torch
from helpers import report, tensorctl
from safetensors.numpy import load_file, save_file

WEIGHTS = {"w": np.linspace(1, 2, 12, dtype="f4").reshape(3, 4)}


def make_model(folder, config='{"torch_dtype": "float32", "size": 3}', weights=WEIGHTS):
    Path(folder).mkdir(parents=True)
    save_file(weights, f"{folder}/model.safetensors")
    Path(folder, "config.json").write_bytes(config.encode() if isinstance(config, str) else config)


def config_of(folder):
    return json.loads(Path(folder, "config.json").read_text())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_edit_keeps_the_rest_of_the_config(encoding):
    config = {
        "z": [0.0, math.inf],
        "dtype": "float32",
        "eps": 1e-5,
        "big": 10**30,
        "é": None,
        "text": {"dtype": "float32"},
    }
    make_model("in", json.dumps(config, indent=1).replace("\n", "\r\n").encode(encoding))
    tensorctl(
        "convert", "in", "out/", "--cast", " f16 ", "--set-config", "eps=1", "--set-config", "text.names=[1, true]"
    )
    expected = config | {"dtype": "float16", "eps": 1.0, "text": {"dtype": "float16", "names": [1, True]}}
    assert json.dumps(config_of("out")) == json.dumps(expected)
    tensorctl("verify", "in", "out")


def test_a_config_that_is_no_json_is_named():
    make_model("in", '{"size": ')
    assert "config.json: it is not valid JSON" in tensorctl("inspect", "in").stderr
    assert "config.json" in tensorctl("verify", "in", status=1).stdout
    assert "not valid JSON" in tensorctl("convert", "in", "out/", "--set-config", "size=4", status=2).stderr
    assert "not valid JSON" in tensorctl("convert", "in", "out/", "--cast", "f16", "--strict", status=2).stderr
    assert not Path("out").exists()


def test_a_mistyped_config_key_or_value_is_named():
    make_model("in")
    assert 'did you mean "size"' in tensorctl("convert", "in", "out/", "--set-config", "sise=4").stderr
    assert "a number" in tensorctl("convert", "in", "bad/", "--set-config", "size=big", status=2).stderr
    assert tc.convert("in", "python/", set_config={"size": 4}).config_changes == ["config.json: size: 3 -> 4"]


def test_new_weights_under_an_old_config_are_a_loss():
    make_model("v1")
    make_model("v2", '{"torch_dtype": "float32", "size": 4}')
    tensorctl("convert", "v1", "out/")
    before = Path("out/model.safetensors").stat().st_ino
    tensorctl("convert", "v2", "out/", "--force", "--strict", status=2)
    assert Path("out/model.safetensors").stat().st_ino == before
    done = report("convert", "v2", "out/", "--force", "--check")
    assert ([loss["kind"] for loss in done["losses"]], done["checked"], config_of("out")["size"]) == (
        ["files"],
        False,
        3,
    )
    tensorctl("convert", "v2", "out/", "--replace-companions", "--strict")
    assert config_of("out")["size"] == 4


def test_the_config_follows_one_cast_after_another_and_in_place():
    make_model("in")
    for source, dtype, name in (("in", "bf16", "bfloat16"), ("in", "f16", "float16"), ("out", "f32", "float32")):
        tensorctl("convert", source, "out/", "--cast", dtype, "--force", "--strict")
        assert config_of("out")["torch_dtype"] == name


def test_a_copy_of_a_private_file_is_private():
    make_model("in")
    Path("in/token.txt").write_text("secret")
    for name in ("token.txt", "config.json"):
        os.chmod(f"in/{name}", 0o600)
    tensorctl("convert", "in", "out/", "--cast", "f16")
    assert [Path("out", name).stat().st_mode & 0o777 for name in ("token.txt", "config.json")] == [0o600, 0o600]


@pytest.mark.parametrize("target", [".", "..", "again"])
def test_a_link_that_loops_is_named(target):
    make_model("in")
    os.symlink(target, "in/again")
    assert "loops" in tensorctl("verify", "in", status=1).stdout
    assert "loops" in tensorctl("convert", "in", "out/", "--strict", status=2).stderr


def test_a_folder_without_one_main_part_says_why():
    make_model("in")
    os.rename("in/model.safetensors", "a.safetensors")
    assert "no checkpoint in this folder" in tensorctl("convert", "in", "out/", status=2).stderr
    for name in "ab":
        save_file(WEIGHTS, f"in/{name}.safetensors")
    assert '"a.safetensors", "b.safetensors"' in tensorctl("convert", "in", "out/", status=2).stderr
    assert report("verify", "in")["files"][0]["tensors"] == 2


def test_a_lone_file_of_weights_is_carried_under_its_name():
    make_model("in")
    torch.save({"weight": torch.ones(2, 2)}, "in/sparse_linear.pt")
    Path("in/tf_model.xyz.ot").write_bytes(b"weights in a format that nobody here reads")
    tensorctl("convert", "in", "out/", "--cast", "f16", "--strict", "--check")
    assert sorted(os.listdir("out")) == ["config.json", "model.safetensors", "sparse_linear.pt"]
    assert torch.load("out/sparse_linear.pt")["weight"].dtype == torch.float16
    assert report("verify", "in", status=1)["files"][0]["status"] == "incomplete"


def test_nothing_is_replaced_when_a_component_fails():
    make_model("in")
    make_model("in/head", weights={"w": np.full((2, 2), 1e6, "f4")})
    tensorctl("convert", "in", "out/")
    before = {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}
    assert "overflow" in tensorctl("convert", "in", "out/", "--cast", "f16", "--force", status=2).stderr
    assert {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()} == before


def test_tensors_are_added_from_another_checkpoint():
    save_file(WEIGHTS, "a.safetensors")
    np.savez("b.npz", head=np.ones(2, "f4"), w=np.zeros(3, "f4"))
    assert (
        "--replace-tensors"
        in tensorctl("convert", "a.safetensors", "c.safetensors", "--with", "b.npz", status=2).stderr
    )
    tensorctl("convert", "a.safetensors", "c.safetensors", "--with", "b.npz", "--replace-tensors", "--check")
    assert {name: value.tolist() for name, value in load_file("c.safetensors").items()} == {
        "w": [0] * 3,
        "head": [1] * 2,
    }


def test_metadata_is_shown_set_and_removed():
    torch.save({"w": torch.ones(1), "run": {"epoch": 3, "note": "two\nlines\x1b"}}, "a.pt")
    assert tensorctl("show", "a.pt", "run.note").stdout == "two\nlines\\x1b\n"
    assert report("show", "a.pt", "run.epoch")["value"] == 3
    assert 'did you mean "run.epoch"' in tensorctl("convert", "a.pt", "b.pt", "--set", "run.epohc=4").stderr
    assert 'did you mean "run.note"' in tensorctl("convert", "a.pt", "c.pt", "--unset", "run.nite", status=2).stderr
    tensorctl("convert", "a.pt", "c.pt", "--unset", " run.note", "--set", "run.epoch = 4", "--include", " w ")
    assert torch.load("c.pt")["run"] == {"epoch": 4}
    assert "number" in tensorctl("average", "a.pt", "a.pt", "-o", "d.pt", "--weights", "1 2,3", status=2).stderr


def test_a_gate_on_the_distance_never_passes_new_nans():
    save_file(WEIGHTS, "a.safetensors")
    save_file({"w": WEIGHTS["w"] * np.float32(1.01)}, "b.safetensors")
    tensorctl("diff", "b.safetensors", "a.safetensors", "--max-rel-l2", "0.011")
    tensorctl("diff", "b.safetensors", "a.safetensors", "--max-rel-l2", "0.009", status=1)
    tensorctl("convert", "a.safetensors", "half.safetensors", "--cast", "f16")
    assert tc.diff("a.safetensors", "half.safetensors", max_rel_l2=1e-3).equal
    save_file({"w": np.where(WEIGHTS["w"] == 1, np.float32("nan"), WEIGHTS["w"])}, "nan.safetensors")
    tensorctl("diff", "a.safetensors", "nan.safetensors", "--max-rel-l2", "100", "--allow", "changed", status=1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_folded_batch_norms_are_explained():
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 1), torch.nn.BatchNorm2d(3)).eval()
    torch.save(model.state_dict(), "model.pt")
    torch.onnx.export(model, torch.ones(1, 2, 4, 4), "model.onnx", dynamo=False, input_names=["x"], output_names=["y"])
    assert any("1 batch norm" in note for note in report("diff", "model.pt", "model.onnx", status=1)["notes"])
    graph = report("inspect", "model.onnx")["graph"]
    assert (graph["inputs"], graph["outputs"]) == (["x"], ["y"])


@pytest.mark.parametrize("state", [["optimizer.pt"], ["optimizer.pt", "scheduler.pt"]])
def test_training_state_without_weights_is_no_model(state):
    make_model("run/checkpoint-10")
    for name in state:
        torch.save({"state": torch.ones(2)}, f"run/checkpoint-10/{name}")
    tensorctl("verify", "run")
    os.remove("run/checkpoint-10/model.safetensors")
    for folder in ("run/checkpoint-10", "run"):
        found = tc.verify(folder)
        assert found.status == "missing"
        assert "weights are missing" in found.problems[0].message
    assert tc.verify("run/checkpoint-10/optimizer.pt").ok


def test_a_damaged_companion_is_reported_once():
    make_model("in")
    Path("in/tokenizer.json").write_text("[1, 2]")
    Path("hashes.json").write_text(tensorctl("inspect", "in", "--json", "--hash").stdout)
    Path("in/tokenizer.json").write_text("[1,")
    assert [problem.code for problem in tc.verify("in", against="hashes.json").problems] == ["corrupt"]


def test_the_components_of_another_model_in_the_output_are_a_loss():
    make_model("in")
    make_model("out")
    Path("out/modules.json").write_text("[]")
    assert "another model" in tensorctl("convert", "in", "out", "--replace-companions", "--strict", status=2).stderr


def test_like_points_to_the_weights_among_the_training_state():
    make_model("base")
    weight = torch.from_numpy(WEIGHTS["w"])
    torch.save({"state_dict": {"model.w": weight}, "optimizer": {"m": weight * 2, "v": weight * 3}}, "last.ckpt")
    said = tensorctl("convert", "last.ckpt", "out/", "--like", "base", status=2).stderr
    assert 'select the subtree "state_dict.model"' in said
    tensorctl("convert", "last.ckpt", "out/", "--like", "base", "--select", "state_dict.model")
    assert list(load_file("out/model.safetensors")) == ["w"]


def test_modules_of_other_classes_differ_in_their_metadata():
    layer = torch.nn.Linear(2, 2)
    torch.save(torch.nn.Sequential(layer, torch.nn.Tanh()), "tanh.pt")
    torch.save(torch.nn.Sequential(layer, torch.nn.Sigmoid()), "sigmoid.pt")
    (change,) = report("diff", "tanh.pt", "sigmoid.pt", "--metadata", status=1)["metadata"]
    assert "the class of 1" in change
    assert "Sigmoid" in change


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="there is no /dev/shm")
def test_a_new_folder_in_shared_memory_is_no_device():
    make_model("in")
    target = f"/dev/shm/model-{os.getpid()}"
    assert report("convert", "in", target, "--dry-run")["output_format"] == "safetensors"
    assert "cannot tell the format" in tensorctl("convert", "in", "/dev/null", status=2).stderr
