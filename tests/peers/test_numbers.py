"""What the commands compute and print, held against NumPy."""

import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import hash_of, hashes, report, tensorctl
from safetensors.numpy import load_file, save_file
from safetensors.torch import save_file as save_torch_file

RANDOM = np.random.default_rng(0)


def test_statistics_agree_with_numpy_in_float64():
    normal = RANDOM.normal(0, 0.02, 700_001)
    holed = normal.copy()
    holed[::1000], holed[7::5000], holed[3::7] = np.nan, -np.inf, 0
    arrays = {
        "f32": normal.astype("f4"), "f16": normal.astype("f2"), "bf16": normal.astype(ml_dtypes.bfloat16),
        "far_from_zero": 1e9 + normal, "holed": holed.astype("f4"), "growing": np.geomspace(1e-30, 1e30, 9000),
        "i8": RANDOM.integers(-128, 128, 5000, "i1"), "i64": RANDOM.integers(-2**62, 2**62, 5000),
        "bool": normal > 0.01, "constant": np.full(5000, 0.1, "f4"), "scalar": np.array(-3.5),
    }  # fmt: skip
    save_file(arrays | {"empty": np.zeros(0), "nans": np.full(3, np.nan)}, "a.safetensors")
    found = {tensor["name"]: tensor["stats"] for tensor in report("inspect", "a.safetensors", "--stats")["tensors"]}
    assert found["empty"]["mean"] is None
    assert (found["nans"]["min"], found["nans"]["nans"]) == (None, 3)
    for name, array in arrays.items():
        stats, values = found[name], array.astype("f8").ravel()
        finite = values[np.isfinite(values)]
        counts = [(values == 0).sum(), np.isnan(values).sum(), np.isinf(values).sum()]
        assert [stats["zeros"], stats["nans"], stats["infinities"]] == counts, name
        assert (stats["min"], stats["max"]) == (finite.min(), finite.max()), name
        assert stats["mean"] == pytest.approx(finite.mean(), rel=1e-11, abs=0), name
        assert stats["std"] == pytest.approx(finite.std(), rel=1e-6 if name == "far_from_zero" else 1e-12), name
        histogram = stats["histogram"]
        edges = histogram["start"] + histogram["bin_width"] * np.arange(len(histogram["counts"]) + 1)
        assert histogram["counts"] == np.histogram(finite, edges)[0].tolist(), name
    one, four = (report("inspect", "a.safetensors", "--stats", "--threads", threads) for threads in (1, 4))
    assert one == four


def test_show_prints_what_numpy_prints():
    uniform = RANDOM.uniform(0.1, 9, (40, 50))
    arrays = {
        "f4": uniform.astype("f4"), "f8": -uniform, "f2": uniform.astype("f2"),
        "wide_range": (uniform**9).astype("f4"), "tiny": uniform * 1e-120,
        "weights": RANDOM.normal(0, 0.02, (8, 9, 30)).astype("f4"), "whole": np.arange(120.0).reshape(2, 3, 4, 5),
        "i4": RANDOM.integers(-999, 9999, (30, 40), "i4"), "u8": np.full((3, 3), 2**64 - 1, "u8"), "bool": uniform > 4,
        "special": np.array([[np.nan, 1.5, -0.0], [-np.inf, 0, np.inf], [1, 2, 3]], "f4"),
    }  # fmt: skip
    save_file(arrays, "a.safetensors")
    for name, array in arrays.items():
        for index in ("...", "0:4,:8", "-1", "::-2,1", "...,0", "1,2", "5:2", "-100:100,2:0:-1"):
            expected = eval(f"array[{index}]", {"array": array})
            assert tensorctl("show", "a.safetensors", name, "--slice", index, "-q").stdout == f"{expected!s}\n"
    assert report("show", "a.safetensors", "i4")["values"] == arrays["i4"].tolist()

    numbers = np.array([1.5 + 2j, -0.25 - 1.125j], "c8")
    save_torch_file({"c": torch.from_numpy(numbers)}, "c.safetensors")
    assert tensorctl("show", "c.safetensors", "c", "-q").stdout == f"{numbers}\n"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_average_is_the_rounded_float64_mean(dtype):
    weights = [1, 2, -0.5, 3, 1, 1, 4]
    tensors = [torch.from_numpy(RANDOM.normal(0, 1, 600_001)).to(dtype) for _ in weights]
    paths = [f"{index}.safetensors" for index in range(len(weights))]
    for tensor, path in zip(tensors, paths, strict=True):
        save_torch_file({"w": tensor}, path)
    tensorctl("average", *paths, "--weights", ",".join(map(str, weights)), "--output", "mean.safetensors")
    mean = sum(weight * tensor.double() for weight, tensor in zip(weights, tensors, strict=True)) / sum(weights)
    expected = torch.from_numpy(mean.numpy().astype("f2")) if dtype == torch.float16 else mean.to(dtype)
    assert hashes("mean.safetensors") == {"w": hash_of(expected)}


def test_a_tolerance_does_not_excuse_integers():
    a = RANDOM.integers(-100, 100, 9000, "i1")
    b = a.astype("i4") + (np.arange(9000) % 7 == 0)
    b[5000] += 9
    save_file({"q": a}, "a.safetensors")
    save_file({"q": b}, "b.safetensors")
    (found,) = report("diff", "a.safetensors", "b.safetensors", "--atol", 50, status=1)["tensors"]
    assert (found["mismatched"], found["max_abs"], found["max_abs_at"]) == ((a != b).sum(), 9, [5000])


def test_overall_distance_agrees_with_numpy():
    a = {"same": RANDOM.normal(size=100), "moved": RANDOM.normal(size=300), "step": np.array(1)}
    save_file(a, "a.safetensors")
    save_file(a | {"moved": a["moved"] + 0.01, "step": np.array(9000)}, "b.safetensors")
    b = load_file("b.safetensors")
    found = report("diff", "a.safetensors", "b.safetensors", status=1)
    assert (found["compared_elements"], found["mismatched_elements"]) == (401, 301)
    expected = np.linalg.norm(a["moved"] - b["moved"]) / np.linalg.norm(np.concatenate([b["same"], b["moved"]]))
    assert found["relative_l2"] == pytest.approx(expected, rel=1e-12)
