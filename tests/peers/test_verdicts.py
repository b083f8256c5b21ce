"""Verdicts and figures that must not mislead, held against torch and NumPy."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import tensorctl as tc
import torch
from helpers import assert_same_tensors, report, tensorctl
from safetensors.numpy import save_file
from safetensors.torch import load_file
from safetensors.torch import save_file as save_torch_file


def test_bytes_after_an_array_are_never_passed_over():
    np.save("plain.npy", np.arange(4.0))
    for name, tail in (("a.npy", b"one"), ("b.npy", b"two")):
        Path(name).write_bytes(Path("plain.npy").read_bytes() + tail * 100)
    assert tensorctl("diff", "a.npy", "b.npy", status=1).stdout.startswith("incomplete: 2 parts")
    assert "not read" in tensorctl("diff", "a.npy", "b.npy", "--quiet", status=1).stderr
    assert tensorctl("diff", "a.npy", "b.npy", "--allow", "unread").stdout.startswith("equal in what was read")
    assert [part["file"] for part in report("diff", "a.npy", "plain.npy", status=1)["unread"]] == ["a.npy"]
    assert "not read" in tensorctl("inspect", "a.npy").stdout.splitlines()[0]
    assert "not read" in tensorctl("inspect", "a.npy", "--hash", "--quiet").stderr
    checked = report("verify", "a.npy", status=1)
    assert (checked["ok"], checked["files"][0]["status"]) == (False, "incomplete")
    assert "not read" in tensorctl("verify", "a.npy", "--allow", "unread").stdout

    assert (tc.diff("a.npy", "b.npy").equal, tc.diff("a.npy", "b.npy").verdict) == (False, "incomplete")
    assert tc.diff("a.npy", "b.npy", allow="unread").equal
    assert not tc.verify("a.npy").ok
    assert tc.verify("a.npy", allow="unread").ok
    assert [part.file for part in tc.inspect("a.npy").unread] == ["a.npy"]


def test_a_second_array_is_compared_or_named():
    for name, second in (("a.npy", 1.0), ("b.npy", 2.0)):
        with Path(name).open("wb") as file:
            np.save(file, np.arange(4.0))
            np.save(file, np.full(3, second))
    found = report("diff", "a.npy", "b.npy", status=1)
    assert found["unread"] or found["mismatched_elements"] == 3


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.complex64])
def test_new_nans_and_infinities_are_counted(dtype):
    random = np.random.default_rng(0)
    a, b = random.choice([1, 2, 3, np.nan, np.inf, -np.inf], size=(2, 5000)).astype(dtype)
    expected = {
        "new_nans": int((np.isnan(b) & ~np.isnan(a)).sum()),
        "new_infinities": int((np.isinf(b) & (a != b)).sum()),
        "now_finite": int((np.isfinite(b) & ~np.isfinite(a)).sum()),
    }
    both = np.isfinite(a) & np.isfinite(b)
    x, y = a[both].astype(complex), b[both].astype(complex)
    tc.save({"w": a}, "a.tckpt")
    tc.save({"w": b}, "b.tckpt")
    found = report("diff", "a.tckpt", "b.tckpt", status=1)
    assert {key: found[key] for key in expected} == {key: found["tensors"][0][key] for key in expected} == expected
    assert found["relative_l2"] == pytest.approx(np.linalg.norm(x - y) / np.linalg.norm(y))
    headline = tensorctl("diff", "a.tckpt", "b.tckpt", status=1).stdout
    assert headline.startswith(f"different: {expected['new_nans']} new NaNs and {expected['new_infinities']} new inf")


def test_a_figure_over_no_finite_values_is_not_zero():
    save_file({f"w{index}": np.ones(8, "f4") for index in range(50)}, "good.safetensors")
    save_file({f"w{index}": np.full(8, np.nan, "f4") for index in range(50)}, "bad.safetensors")
    for sides in (("good.safetensors", "bad.safetensors"), ("bad.safetensors", "good.safetensors")):
        found = report("diff", *sides, status=1)
        assert found["relative_l2"] == found["tensors"][0]["relative_l2"] == found["tensors"][0]["max_rel"] == "nan"
        assert "no finite floats" in tensorctl("diff", *sides, status=1).stdout
        assert math.isnan(tc.diff(*sides).relative_l2)

    assert "all values are finite" in tensorctl("verify", "good.safetensors", "--finite").stdout
    lines = tensorctl("verify", "bad.safetensors", "--finite", status=1).stdout.splitlines()
    assert "50 of 50 tensors are not finite: 400 NaNs" in lines[0]
    assert len(lines) == 5
    assert len(report("verify", "bad.safetensors", "--finite", status=1)["files"][0]["problems"]) == 50


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e-160, 1e160, 1e200, 3e307])
def test_figures_of_extreme_doubles(scale):
    a, b = np.tile([1.0, -5, 3], 1000), np.tile([2.0, 5, 5], 1000)
    save_file({"w": a * scale, "same": b * scale}, "a.safetensors")
    save_file({"w": b * scale, "same": b * scale}, "b.safetensors")
    found = tc.diff("a.safetensors", "b.safetensors")
    norm = np.linalg.norm
    assert found.tensors[0].relative_l2 == pytest.approx(norm(a - b) / norm(b))
    assert found.tensors[0].cosine == pytest.approx(a @ b / norm(a) / norm(b))
    assert found.relative_l2 == pytest.approx(norm(a - b) / norm(b) / math.sqrt(2))
    stats = tc.inspect("a.safetensors", stats=True, include="w").tensors[0].stats
    assert (stats.mean / scale, stats.std / scale) == pytest.approx((a.mean(), a.std()))
    if scale < 1:
        assert tc.convert("a.safetensors", "c.safetensors", cast="f32").cast.relative_l2 == pytest.approx(1)


def train(steps, optimizer_class=torch.optim.AdamW):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 2))
    optimizer = optimizer_class(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(8, 4)).square().mean().backward()
        optimizer.step()
    return model, optimizer


def as_lightning(model, optimizer):
    callbacks = {"ModelCheckpoint{'mode': 'min'}": {"kth_value": torch.tensor(math.inf)}}
    return {"state_dict": model.state_dict(), "callbacks": callbacks, "optimizer_states": [optimizer.state_dict()]}


def as_plain_dict(model, optimizer):
    rest = {"best": torch.tensor(math.inf), "rng": torch.get_rng_state()}
    return {"net": model.state_dict(), "trainer": optimizer.state_dict()} | rest


@pytest.mark.parametrize("layout", [as_lightning, as_plain_dict])
@pytest.mark.parametrize("optimizer_class", [torch.optim.AdamW, torch.optim.NAdam, torch.optim.Rprop])
def test_weights_are_told_from_the_state_of_training(layout, optimizer_class):
    (early, early_optimizer), (late, optimizer) = train(2, optimizer_class), train(12, optimizer_class)
    torch.save(layout(early, early_optimizer), "early.pt")
    torch.save(layout(late, optimizer), "late.pt")
    before, after = (torch.nn.utils.parameters_to_vector(one.parameters()).detach().double() for one in (early, late))

    assert f"  {len(after)} parameters (and {2 * len(after)} of optimizer" in tensorctl("inspect", "late.pt").stdout
    assert tc.inspect("late.pt").roles["weights"].parameters == len(after)
    moved = float((before - after).norm() / after.norm())
    assert report("diff", "early.pt", "late.pt", status=1)["relative_l2"] == pytest.approx(moved)
    assert tensorctl("diff", "early.pt", "late.pt", status=1).stdout.splitlines()[1].endswith(f"{moved:.3g}")
    assert "infinities in bookkeeping" in tensorctl("verify", "late.pt", "--finite").stdout

    tensorctl("convert", "late.pt", "half.pt", "--cast", "bf16")
    expected = layout(late.bfloat16(), optimizer)
    found = torch.load("half.pt")
    weights_key, *_ = expected
    assert_same_tensors(found[weights_key], expected[weights_key])
    saved = found["trainer"] if "trainer" in found else found["optimizer_states"][0]
    torch.testing.assert_close(saved["state"], optimizer.state_dict()["state"], rtol=0, atol=0)


def test_an_optimizer_on_its_own():
    _, optimizer = train(3)
    state = optimizer.state_dict()
    torch.save(state, "optimizer.pt")
    assert report("inspect", "optimizer.pt")["roles"]["weights"]["parameters"] == 0
    tensorctl("convert", "optimizer.pt", "half.pt", "--cast", "bf16")
    first = torch.load("half.pt")["state"][0]
    assert (first["exp_avg"].dtype, first["step"].dtype) == (torch.bfloat16, torch.float32)
    state["state"][0]["exp_avg_sq"][0, 0] = math.inf
    torch.save(state, "optimizer.pt")
    assert "1 infinity in 1 tensor of optimizer" in tensorctl("verify", "optimizer.pt", "--finite", status=1).stdout


@pytest.mark.parametrize("flag", ["--cast", "--store-as"])
def test_quantization_state_keeps_its_bits(flag):
    torch.manual_seed(0)
    quantized = {
        "nf4.weight": torch.randn(8, 1),
        "nf4.weight.absmax": torch.randint(256, (4,), dtype=torch.uint8),
        "nf4.weight.quant_map": torch.randn(16),
        "nf4.weight.nested_absmax": torch.rand(2),
        "nf4.weight.nested_quant_map": torch.randn(256),
        "gptq.qweight": torch.randint(99, (2, 8), dtype=torch.int32),
        "gptq.scales": torch.rand(1, 8),
    }
    plain = {"norm.weight": torch.randn(8), "gptq.bias": torch.randn(8)}
    save_torch_file(quantized | plain, "a.safetensors")
    said = tensorctl("convert", "a.safetensors", "b.tckpt", flag, "bf16", "--quiet").stderr
    assert ("2 weights stay quantized" in said) == (flag == "--cast")
    tensorctl("convert", "b.tckpt", "b.safetensors")
    dtype = torch.bfloat16 if flag == "--cast" else torch.float32
    rounded = {name: tensor.bfloat16().to(dtype) for name, tensor in plain.items()}
    assert_same_tensors(load_file("b.safetensors"), quantized | rounded)


def test_a_quantized_module_of_torch_loads_after_a_cast():
    def module():
        return torch.nn.Sequential(torch.ao.nn.quantized.Conv2d(2, 2, 1), torch.ao.nn.quantized.Linear(2, 2))

    original = module()
    original[0].scale = original[1].scale = 0.123456
    torch.save(original.state_dict(), "a.pt")
    assert tc.convert("a.pt", "b.pt", cast="bf16").cast.tensors == 0
    copy = module()
    copy.load_state_dict(torch.load("b.pt"))
    assert copy[0].scale == copy[1].scale == pytest.approx(0.123456)


def test_a_negated_view_cast_to_eight_bits_is_resolved():
    view = torch.tensor([1 + 2j, 3 - 0.3j]).conj().imag
    torch.save({"w": view}, "a.pt")
    tensorctl("convert", "a.pt", "b.pt", "--cast", "torch.float8_e4m3fn", "--check")
    found = torch.load("b.pt")["w"]
    assert not found.is_neg()
    assert found.float().tolist() == view.resolve_neg().to(torch.float8_e4m3fn).float().tolist()


def test_allowed_rows_come_last():
    save_file({"moved": np.ones(2), "gone": np.ones(3)}, "a.safetensors")
    save_file({"moved": np.zeros(2)}, "b.safetensors")
    text = tensorctl("diff", "a.safetensors", "b.safetensors", "--allow", "changed", status=1).stdout
    assert text.index("gone") < text.index("ALLOWED") < text.index("\nmoved")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["inspect", "absent.pt"], "not_found"),
        (["verify", "absent.pt"], "not_found"),
        (["diff", "only_one.pt"], "invalid_argument"),
        (["convert", "a", "b", "--no-such-flag"], "invalid_argument"),
        (["no-such-command"], "invalid_argument"),
    ],
)
def test_a_failure_is_json_too(arguments, code):
    done = tensorctl(*arguments, "--json", status=2)
    error = json.loads(done.stdout)["error"]
    assert error["code"] == code
    assert error["message"] in done.stderr
    assert done.stderr.count("\n") == 1


def test_values_as_people_type_them():
    values = np.arange(400.0).reshape(20, 20)
    save_file({"w": values}, "a.safetensors")
    assert report("show", "a.safetensors", "w", "--slice", " [ 1 , 2 : 4 ] ")["values"] == values[1, 2:4].tolist()
    assert "not an index" in tensorctl("show", "a.safetensors", "w", "--slice", "1 2", status=2).stderr
    listed = tensorctl("inspect", "a.safetensors", "--json", "--hash").stdout
    for shape, status in (("[20.0, 2e1]", 0), ("[20.0, 21.0]", 1), ("[20.5, 20]", 2), ('["20", 20]', 2)):
        Path("hashes.json").write_text(listed.replace("[20, 20]", shape))
        tensorctl("verify", "a.safetensors", "--against", "hashes.json", status=status)
