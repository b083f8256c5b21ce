"""Whole tasks, on real models and on what real training and export code writes."""

import argparse
import json
import subprocess
from pathlib import Path

import onnx
import pytest
import torch
from helpers import assert_same_tensors, download_model, report, tensorctl
from safetensors.torch import load_file, save_file

# The exporter that needs no further packages is the older one.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def tiny_network():
    torch.manual_seed(0)
    layers = [torch.nn.Embedding(50, 16), torch.nn.Linear(16, 16), torch.nn.LayerNorm(16), torch.nn.Linear(16, 50)]
    network = torch.nn.Sequential(*layers)
    network[3].weight = network[0].weight
    return network


def test_the_mean_of_training_checkpoints_loads_into_the_model():
    network = tiny_network()
    wrapped, optimizer = torch.nn.DataParallel(network), torch.optim.Adam(network.parameters())
    states = []
    for epoch in range(2):
        network(torch.arange(50)).square().mean().backward()
        optimizer.step()
        states.append({name: tensor.double() for name, tensor in network.state_dict().items()})
        content = {"state_dict": wrapped.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}
        torch.save(content, f"{epoch}.ckpt")

    flags = ["--select", "state_dict", "--rename", r"^module\.="]
    tensorctl("average", "0.ckpt", "1.ckpt", *flags, "--output", "mean.pt", "--check")
    mean = torch.load("mean.pt", weights_only=True)
    assert_same_tensors(mean, {name: ((tensor + states[1][name]) / 2).float() for name, tensor in states[0].items()})
    assert mean["0.weight"].data_ptr() == mean["3.weight"].data_ptr()
    network.load_state_dict(mean)

    tensorctl("convert", "1.ckpt", "next.ckpt", "--rename", r"module\.=", "--set", "optimizer.param_groups.0.lr=0.5")
    resumed = torch.load("next.ckpt", weights_only=True)
    network.load_state_dict(resumed["state_dict"])
    optimizer.load_state_dict(resumed["optimizer"])
    assert optimizer.param_groups[0]["lr"] == 0.5


def test_the_globals_of_every_shard_are_listed_once():
    torch.save({"a": torch.ones(1)}, "1.bin")
    torch.save({"b": torch.ones(1), "arguments": argparse.Namespace()}, "2.bin")
    Path("index.json").write_text(json.dumps({"weight_map": {"a": "1.bin", "b": "2.bin"}}))
    assert sorted(report("inspect", "index.json")["globals"]) == sorted(report("inspect", "2.bin")["globals"])


def test_an_onnx_export_holds_the_weights_of_its_original():
    network = tiny_network()
    torch.onnx.export(network, (torch.zeros(1, 4, dtype=torch.long),), "model.onnx", dynamo=False)
    gate = ["diff", "model.pt", "model.onnx", "--match", "content", "--allow", "added"]
    torch.save(network.state_dict(), "model.pt")
    assert any(match["transposed"] and match["a"] != match["b"] for match in report(*gate)["matches"])

    network[1].weight.data[3, 5] += 1e-6
    torch.save(network.state_dict(), "model.pt")
    assert [tensor["name"] for tensor in report(*gate, status=1)["tensors"] if tensor["a"]] == ["1.weight"]


def test_inspect_lists_the_tensors_of_a_missing_side_file():
    torch.onnx.export(tiny_network(), (torch.arange(4),), "whole.onnx", dynamo=False)
    onnx.save(onnx.load("whole.onnx"), "model.onnx", save_as_external_data=True, location="weights.data")
    Path("weights.data").unlink()
    done = tensorctl("inspect", "model.onnx")
    assert "[50, 16]" in done.stdout
    assert "weights.data" in done.stderr


@pytest.mark.large
def test_graphviz_draws_a_graph_and_its_names_as_text():
    name = 'a"\\N<b>&amp;'
    torch.onnx.export(tiny_network(), (torch.arange(4),), "model.onnx", input_names=[name], dynamo=False)
    dot = tensorctl("inspect", "model.onnx", "--graph", "dot").stdout
    drawing = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, text=True, check=True).stdout
    assert ">a&quot;\\N&lt;b&gt;&amp;amp;</text>" in drawing


@pytest.mark.large
def test_a_fine_tuned_bert_is_ranked_as_torch_would():
    base, tuned = download_model("google-bert/bert-base-cased"), download_model("dslim/bert-base-NER")
    found = report("diff", base, tuned, "--rename", "gamma$=weight", "--rename", "beta$=bias", status=1)
    a, b = load_file(base / "model.safetensors"), load_file(tuned / "model.safetensors")
    changed = [tensor for tensor in found["tensors"] if tensor["status"] == "changed" and tensor["name"] in a]
    assert len(changed) > 100
    for tensor in changed:
        before, after = a[tensor["name"]].double(), b[tensor["name"]].double()
        assert tensor["relative_l2"] == pytest.approx(float((before - after).norm() / after.norm()), rel=1e-9)


@pytest.mark.large
@pytest.mark.parametrize("name", ["openai-community/gpt2", "timm/resnet18.a1_in1k", "openai/whisper-tiny"])
def test_a_real_model_fits_a_screen_and_is_found_again_under_a_prefix(name):
    model = download_model(name)
    assert len(tensorctl("inspect", model).stdout.splitlines()) <= 70
    save_file({"net." + key: value for key, value in load_file(model / "model.safetensors").items()}, "a.safetensors")
    rename = report("diff", model, "a.safetensors", status=1)["suggested_rename"]
    tensorctl("diff", model, "a.safetensors", "--rename", rename)
