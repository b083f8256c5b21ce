import io
import random
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from helpers import tensorctl

KINDS = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "b1", "c8", "c16", "U", "S"]


def random_array(rng, kind):
    shape = [rng.choice([0, 1, 2, 3, 4, 5, 11]) for _ in range(rng.randrange(4))]
    count = int(np.prod(shape))
    if kind in "US":
        words = ["", "a\0b", "größe", "权重 🤗"]
        array = np.array([rng.choice(words) for _ in range(count)], dtype="U")
        array = array if kind == "U" or not count else np.char.encode(array, "utf-8")
    else:
        array = np.frombuffer(rng.randbytes(count * np.dtype(kind).itemsize), "u1" if kind == "b1" else kind)
        array = array > 127 if kind == "b1" else array
    return array.reshape(shape)


def as_stored(rng, array):
    array = array.astype(array.dtype.newbyteorder(rng.choice("<>")))
    return array.copy(order=rng.choice("CF"))


@pytest.mark.parametrize("kind", KINDS)
def test_npy_comes_back_as_numpy_writes_it(kind):
    rng = random.Random(kind)
    for version in [(1, 0), (2, 0), (3, 0)]:
        array = random_array(rng, kind)
        with open("a.npy", "wb") as file:
            np.lib.format.write_array(file, as_stored(rng, array), version)
        tensorctl("convert", "a.npy", "b.npy", "--force", "--strict", "--no-sync")
        expected = io.BytesIO()
        np.save(expected, array)
        assert Path("b.npy").read_bytes() == expected.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_goes_there_and_back(save):
    rng = random.Random(1)
    arrays = {f"层/{kind}.npy": random_array(rng, kind) for kind in KINDS}
    arrays["large"] = np.arange(900_000, dtype=np.float32).reshape(900, 1000)
    save("a.npz", **{name: as_stored(rng, array) for name, array in arrays.items()})
    tensorctl("convert", "a.npz", "a.tckpt")
    tensorctl("convert", "a.tckpt", "b.npz", "--strict")
    back = np.load("b.npz")
    assert list(back) == list(arrays)
    for name, array in arrays.items():
        assert (back[name].dtype, back[name].shape, back[name].tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_more_members_than_a_plain_zip_holds():
    tensorctl("convert", write_many(70_000), "a.npz")
    tensorctl("diff", "many.safetensors", "a.npz")
    assert np.load("a.npz")["69999"] == 69_999


def write_many(count):
    from safetensors.numpy import save_file

    save_file({str(number): np.array([number]) for number in range(count)}, "many.safetensors")
    return "many.safetensors"


def test_an_array_that_cannot_be_read_blocks_only_itself():
    np.savez("a.npz", w=np.ones(2), config=np.array({"lr": 1}), half=np.ones(2, ml_dtypes.bfloat16))
    assert 'tensor "config": it is an array of pickled' in tensorctl("convert", "a.npz", "a.pt", status=2).stderr
    assert "bfloat16" in tensorctl("inspect", "a.npz").stderr
    tensorctl("convert", "a.npz", "a.pt", "--exclude", "config", "--exclude", "half")
    assert torch.load("a.pt")["w"].tolist() == [1, 1]


def test_what_numpy_cannot_hold_is_refused():
    torch.save({"a": torch.ones(2, dtype=torch.bfloat16), "b": torch.ones(1)}, "a.pt")
    assert "NumPy has no bf16" in tensorctl("convert", "a.pt", "a.npz", status=2).stderr
    assert "one tensor, not 2" in tensorctl("convert", "a.pt", "a.npy", status=2).stderr
    tensorctl("convert", "a.pt", "a.npy", "--include", "a", "--cast", "f32")
    assert np.load("a.npy").tolist() == [1, 1]
