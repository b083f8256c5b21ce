"""Averages and views that could take memory or time out of proportion, and the warnings about their values."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorctl as tc
import torch
from helpers import TORCH_DTYPES, assert_same_tensors, peak_mib, report, tensorctl
from safetensors.torch import load_file, save_file

LAYOUTS = {
    "plain": lambda tensor: tensor,
    "transposed": lambda tensor: tensor.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0),
    "channels_last": lambda tensor: tensor.contiguous(memory_format=torch.channels_last),
}
FLOATS = ["f64", "f32", "f16", "bf16", "f8_e4m3", "f8_e5m2", "f8_e4m3fnuz", "f8_e5m2fnuz", "f8_e8m0", "c64", "c128"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mean_of(states):
    return {name: (sum(state[name].double() for state in states) / len(states)).float() for name in states[0]}


@pytest.mark.parametrize(
    "layouts", [["transposed"] * 2, ["channels_last"] * 2, ["plain", "transposed"], [*LAYOUTS][::-1]], ids="-".join
)
def test_the_mean_of_any_layouts_is_that_of_torch(layouts):
    shapes = {"large": (300, 260, 3, 3), "small": (5, 4, 3, 2)}
    states = [{name: LAYOUTS[layout](torch.randn(shape)) for name, shape in shapes.items()} for layout in layouts]
    for index, state in enumerate(states):
        torch.save(state, f"{index}.pt")
    tensorctl("average", *(f"{index}.pt" for index in range(len(states))), "--output", "mean.safetensors", "--no-sync")
    assert_same_tensors(load_file("mean.safetensors"), mean_of(states))


@pytest.mark.parametrize("other", ["transposed", "plain"])
def test_an_average_does_not_hold_every_transposed_input(other):
    # Sixteen inputs of 24 MiB would take 384 MiB.
    state = {f"w{index}": torch.randn(1024, 768).t() for index in range(8)}
    torch.save(state, "transposed.pt")
    torch.save({name: tensor.contiguous() for name, tensor in state.items()}, "plain.pt")
    inputs = ["transposed.pt"] * 15 + [f"{other}.pt"]
    assert peak_mib("average", *inputs, "--output", "mean.tckpt", "--no-sync", "--threads", 2) < 200
    assert_same_tensors(tc.load("mean.tckpt", framework="torch"), state)


@pytest.mark.parametrize("compress", [None, "fast"])
def test_many_native_inputs_share_their_memory(compress):
    state = {"w": torch.randn(1 << 19).double()}
    tc.save(state, "a.tckpt", compress=compress, sync=False)
    assert peak_mib("average", *["a.tckpt"] * 64, "--output", "mean.safetensors", "--threads", 2) < 160
    assert_same_tensors(load_file("mean.safetensors"), state)


def bytes_read():
    """By this process and the children that have ended."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("source", ["views.pt", "views.tckpt"])
def test_column_views_do_not_each_read_their_storage(source):
    state = {f"c{index}": view for index, view in enumerate(torch.randn(512, 64 * 64).chunk(64, 1))}
    torch.save(state, "views.pt")
    tensorctl("convert", "views.pt", "views.tckpt", "--compress", "fast")
    before = bytes_read()
    tensorctl("convert", source, "out.safetensors", "--no-sync")
    assert 0.5 < (bytes_read() - before) / Path(source).stat().st_size < 4
    assert_same_tensors(load_file("out.safetensors"), state)


def test_content_is_matched_within_a_tolerance():
    values, order = torch.randn(2000, 4, 4), torch.randperm(2000).tolist()
    moved = values + torch.empty_like(values).uniform_(-9e-4, 9e-4)
    moved[7, 3, 3] += 0.01
    save_file({f"a{index}": tensor.clone() for index, tensor in enumerate(values)}, "a.safetensors")
    save_file({f"b{place}": moved[index].clone() for place, index in enumerate(order)}, "b.safetensors")
    found = report("diff", "a.safetensors", "b.safetensors", "--match", "content", "--atol", "1e-3", status=1)
    expected = {f"a{index}": f"b{place}" for place, index in enumerate(order) if index != 7}
    assert {match["a"]: match["b"] for match in found["matches"]} == expected


def test_a_mean_of_huge_values_does_not_overflow_on_the_way():
    huge = np.array([0, np.finfo("f8").min, 1.5e308, 5e-324, np.inf])
    np.save("a.npy", huge)
    tensorctl("average", "a.npy", "a.npy", "--output", "mean.npy", "--check")
    assert np.load("mean.npy").tolist() == huge.tolist()


def test_a_mean_that_overflows_is_an_error():
    np.save("a.npy", np.array([1.5e308]))
    np.save("b.npy", np.array([-1.5e308]))
    done = tensorctl("average", "a.npy", "b.npy", "--weights", "2,-1", "--output", "mean.npy", status=2)
    assert "overflow" in done.stderr
    assert not Path("mean.npy").exists()


def test_an_average_of_lora_factors_warns():
    states = [{"q.lora_A.weight": torch.randn(2, 8), "q.lora_B.weight": torch.randn(8, 2)} for _ in range(2)]
    for index, state in enumerate(states):
        save_file(state, f"{index}.safetensors")
    average = ["average", "0.safetensors", "1.safetensors", "--output", "mean.safetensors"]
    assert "LoRA" in tensorctl(*average, "--strict", status=2).stderr
    assert not Path("mean.safetensors").exists()
    assert "LoRA" in tensorctl(*average, "--quiet").stderr
    assert_same_tensors(load_file("mean.safetensors"), mean_of(states))
    # With one input left there is no mean.
    assert report(*average, "--force", "--weights", "1,0")["warnings"] == []


def warnings_of(state, output="out.tckpt", *flags):
    torch.save(state, "in.pt")
    return report("convert", "in.pt", output, "--force", "--no-sync", *flags)["warnings"]


def warning_about(name):
    return [f"the output has NaNs or infinities in 1 tensor: {json.dumps(name)}"]


@pytest.mark.parametrize("name", FLOATS)
def test_convert_warns_of_values_that_are_not_finite(name):
    dtype = TORCH_DTYPES[name]
    wide = torch.complex128 if dtype.is_complex else torch.float64
    extremes = torch.tensor([torch.finfo(dtype).max, torch.finfo(dtype).min, 0] * 333, dtype=wide)
    assert warnings_of({"good": extremes.to(dtype)}) == []
    for place, value in ((0, torch.nan), (500, torch.inf), (998, -torch.inf), (998, torch.nan)):
        bad = extremes.clone()
        bad[place] = complex(1, value) if dtype.is_complex else value
        expected = [] if bad.to(dtype).to(wide).isfinite().all() else warning_about("bad")
        assert warnings_of({"good": extremes.to(dtype), "bad": bad.to(dtype)}) == expected


@pytest.mark.parametrize("output", ["out.tckpt", "out.safetensors", "out.pt"])
def test_the_warning_names_only_the_views_that_hold_the_value(output):
    matrix = torch.ones(8, 8)
    matrix[2, 5] = torch.nan
    views = {"top": matrix[:2], "left": matrix[:, :5], "spread": matrix[0].expand(9, 8)}
    assert warnings_of(views, output) == []
    assert warnings_of({**views, "column": matrix[:, 5]}, output) == warning_about("column")


def test_bookkeeping_may_be_infinite():
    best = {"ModelCheckpoint": {"best_model_score": torch.tensor(torch.inf)}}
    assert warnings_of({"state_dict": {"w": torch.ones(4, 4)}, "callbacks": best, "epoch": 1}) == []


def test_average_warns_of_values_that_are_not_finite():
    save_file({"w": torch.ones(4), "v": torch.ones(4)}, "a.safetensors")
    save_file({"w": torch.full((4,), torch.nan), "v": torch.ones(4)}, "b.safetensors")
    average = ["average", "a.safetensors", "b.safetensors", "--output", "mean.safetensors", "--force"]
    assert warning_about("w")[0] in tensorctl(*average, "--quiet").stderr
    assert report(*average, "--weights", "1,0")["warnings"] == []
