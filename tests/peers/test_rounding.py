import numpy as np
import pytest
import torch
from helpers import TORCH_DTYPES, assert_same_tensors, random_tensor, report, tensorctl
from safetensors.torch import load_file, save_file

WIDE = ["f64", "f32", "f16", "bf16"]
EIGHT_BIT = ["f8_e4m3", "f8_e5m2", "f8_e4m3fnuz", "f8_e5m2fnuz"]


def values_that_fit(source, target):
    """Every magnitude from far below the target's smallest to its largest, and many exact ties."""
    torch.manual_seed(0)
    spread = torch.randn(500_000, dtype=torch.float64) * 2.0 ** torch.randint(-30, 17, (500_000,))
    ties = (random_tensor(torch.int32, (200_000,)) & -4096).view(torch.float32).double()
    values = torch.cat([spread, ties]).to(source)
    return values[values.double().abs() <= min(torch.finfo(target).max, torch.finfo(source).max)]


@pytest.mark.parametrize("source", WIDE)
@pytest.mark.parametrize("target", WIDE + EIGHT_BIT)
def test_cast_rounds_as_the_frameworks_do(source, target):
    values = values_that_fit(TORCH_DTYPES[source], TORCH_DTYPES[target])
    # PyTorch rounds twice on this one route, and NumPy once.
    by_numpy = (source, target) == ("f64", "f16")
    expected = torch.from_numpy(values.numpy().astype(np.float16)) if by_numpy else values.to(TORCH_DTYPES[target])
    save_file({"w": values}, "in.safetensors")
    said = report("convert", "in.safetensors", "out.safetensors", "--cast", target, "--no-sync")
    assert_same_tensors(load_file("out.safetensors"), {"w": expected})
    assert said["cast"]["max_abs"] == float((values.double() - expected.double()).abs().max())
    assert said["cast"]["flushed_to_zero"] == int(((values != 0) & (expected.double() == 0)).sum())


@pytest.mark.parametrize("stored", ["f16", "bf16"])
def test_store_as_gives_the_rounded_values_in_the_old_dtype(stored):
    torch.manual_seed(0)
    weights = 0.02 * torch.randn(1000, 700)
    rounded = weights.to(TORCH_DTYPES[stored]).float()
    save_file({"w": weights}, "in.safetensors")
    said = report("convert", "in.safetensors", "a.tckpt", "--store-as", stored, "--compress", "fast")
    tensorctl("convert", "a.tckpt", "out.safetensors")
    assert_same_tensors(load_file("out.safetensors"), {"w": rounded})
    assert said["store_as"]["relative_l2"] == pytest.approx(
        float((weights - rounded).norm() / weights.norm()), rel=1e-4
    )
