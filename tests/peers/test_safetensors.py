import pytest
import torch
from helpers import TORCH_DTYPES, assert_same_tensors, hash_of, hashes, random_tensor, report, tensorctl
from safetensors import safe_open
from safetensors.torch import load_file, save_file


@pytest.mark.parametrize("compress", ["none", "fast"])
def test_every_dtype_survives_bit_for_bit(compress):
    tensors = {
        f"{name} größe\n{shape}": random_tensor(dtype, shape, seed)
        for seed, (name, dtype) in enumerate(TORCH_DTYPES.items())
        for shape in [(), (0, 2), (3, 5), (300, 1001)]
        if name != "c128"
    }
    tensors["f4"] = random_tensor(torch.float4_e2m1fn_x2, (4, 8))
    metadata = {"format": "pt", "ключ": 'a\n"b"'}
    save_file(tensors, "in.safetensors", metadata)
    assert hashes("in.safetensors") == {name: hash_of(tensor) for name, tensor in tensors.items()}

    tensorctl("convert", "in.safetensors", "a.tckpt", "--compress", compress)
    tensorctl("convert", "a.tckpt", "out.safetensors", "--strict")
    assert_same_tensors(load_file("out.safetensors"), tensors)
    with safe_open("out.safetensors", "pt") as file:
        assert file.metadata() == metadata


def test_diff_agrees_with_torch():
    torch.manual_seed(0)
    a = torch.randn(700, 900)
    b = (a + 1e-3 * torch.randn_like(a) * (torch.rand_like(a) < 0.3)).half()
    save_file({"w": a}, "a.safetensors")
    save_file({"w": b}, "b.safetensors")
    (found,) = report("diff", "a.safetensors", "b.safetensors", "--atol", 1e-4, "--rtol", 1e-3, status=1)["tensors"]

    a, b = a.double(), b.double()
    error = (a - b).abs()
    assert found["mismatched"] == int((~torch.isclose(a, b, atol=1e-4, rtol=1e-3)).sum())
    assert found["max_abs"] == float(error.max())
    assert found["max_abs_at"] == list(divmod(int(error.argmax()), 900))
    assert found["relative_l2"] == pytest.approx(float(error.norm() / b.norm()), rel=1e-9)
    assert found["cosine"] == pytest.approx(float((a * b).sum() / a.norm() / b.norm()), rel=1e-12)
