"""Python's results have every field that the command's JSON has, with the same values."""

import dataclasses

import numpy as np
import pytest
import tensorctl as tc
from helpers import report
from safetensors.numpy import load_file, save_file

A = {"w": np.arange(12, dtype="f4").reshape(3, 4) / 7, "b": np.ones(3, "f4")}
B = {"w": A["w"] * 2, "b": A["b"]}


@pytest.fixture(autouse=True)
def files():
    save_file(A, "a.safetensors")
    save_file(B, "b.safetensors")


def assert_has(result, printed):
    if isinstance(printed, dict):
        fields = vars(result) if dataclasses.is_dataclass(result) else result
        for name, value in printed.items():
            if name not in ("schema", "seconds", "input", "inputs", "output") and value != []:
                assert_has(fields[name], value)
    elif isinstance(printed, list):
        for ours, theirs in zip(result, printed, strict=True):
            assert_has(ours, theirs)
    else:
        assert result == printed


def test_results_have_the_fields_of_the_json():
    a, b = "a.safetensors", "b.safetensors"
    assert_has(tc.inspect(a, hash=True, stats=True), report("inspect", a, "--hash", "--stats"))
    assert_has(tc.diff(a, b, match="content"), report("diff", a, b, "--match", "content", status=1))
    assert_has(tc.verify(a), report("verify", a)["files"][0])
    assert_has(tc.show(a, "w", "1:,::2"), report("show", a, "w", "--slice", "1:,::2"))
    printed = report("convert", a, "c.tckpt", "--cast", "bf16", "--check")
    assert_has(tc.convert(a, "c.tckpt", cast="bf16", check=True, overwrite=True), printed)


def test_show_gives_the_values_of_a_slice():
    assert tc.show("a.safetensors", "w", "1:,::2").values == A["w"][1:, ::2].tolist()
    with pytest.raises(tc.NotFoundError, match="no tensor"):
        tc.show("a.safetensors", "x")


def test_average_writes_the_weighted_mean():
    assert tc.average(["a.safetensors", "b.safetensors"], "mean.safetensors", weights=[1, 3], check=True).checked
    expected = (A["w"].astype("f8") * 0.25 + B["w"].astype("f8") * 0.75).astype("f4")
    assert np.array_equal(load_file("mean.safetensors")["w"], expected)


def test_advice_names_an_argument_and_no_flag():
    with pytest.raises(tc.ExistsError, match="overwrite=True replaces it") as raised:
        tc.convert("a.safetensors", "b.safetensors")
    assert "--" not in str(raised.value)
