"""save() and save_async() under the name of another format, held against that format's own library."""

import warnings
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
import tensorctl
import torch
from helpers import assert_same_tensors
from safetensors import safe_open
from safetensors.torch import load_file

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["save", "save_async"])
def save(request):
    if request.param == "save":
        return tensorctl.save
    return lambda *arguments, **options: tensorctl.save_async(*arguments, **options).result()


def network():
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))


def test_a_state_dict_becomes_safetensors(save):
    flat = torch.arange(12.0)
    state = network().state_dict() | {"front": flat[:6], "back": flat[6:].view(2, 3).T, "none": torch.empty(0, 2)}
    state["brain"] = torch.randn(3).bfloat16()
    result = save(state, "model.safetensors", metadata={"run": "x"}, keep_precision="unused")
    assert (result.format, result.why_tckpt, result.tensors) == ("safetensors", None, len(state))
    assert result.file_bytes == Path("model.safetensors").stat().st_size
    assert_same_tensors(load_file("model.safetensors"), state)
    assert_same_tensors(tensorctl.load("model.safetensors"), state)
    assert (
        safe_open("model.safetensors", "pt").metadata() == tensorctl.open("model.safetensors").metadata == {"run": "x"}
    )
    with pytest.raises(tensorctl.ExistsError):
        save({}, "model.safetensors", overwrite=False)


@pytest.mark.parametrize("path", ["state.pt", "state.PTH", "state.ckpt", "pytorch_model.bin"])
def test_a_training_state_becomes_a_torch_file(save, path):
    model = network()
    adam = torch.optim.Adam(model.parameters())
    model(torch.randn(2, 3)).sum().backward()
    adam.step()
    state = {"model": model.state_dict(), "adam": adam.state_dict(), "tied": model[0].weight, "seen": {1}, "best": None}
    assert save(state, path).format == "pytorch"
    for found in (torch.load(path, weights_only=True), tensorctl.load(path)):
        assert repr(found) == repr(state)
        assert found["model"]._metadata == state["model"]._metadata
        assert found["tied"].data_ptr() == found["model"]["0.weight"].data_ptr()


ARRAY_READERS = {
    "x.safetensors": safetensors.numpy.load_file,
    "x.npz": lambda path: dict(np.load(path)),
    "x.gguf": lambda path: {each.name: each.data for each in gguf.GGUFReader(path).tensors},
    "x.onnx": lambda path: {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer},
}


@pytest.mark.parametrize("path", ARRAY_READERS)
def test_arrays_come_back_as_arrays(save, path):
    arrays = {"w": np.arange(6, dtype="f4").reshape(2, 3).T, "ids": np.arange(3), "one": np.array(2, "f4")}
    assert save(arrays, path).format == path[2:]
    for found in (ARRAY_READERS[path](path), tensorctl.load(path), dict(tensorctl.open(path))):
        assert found.keys() == arrays.keys()
        for name, array in arrays.items():
            np.testing.assert_array_equal(found[name], array, strict=True)
    assert all(type(each) is np.ndarray for each in tensorctl.load(path).values())
    assert tensorctl.open(path).metadata == {}


@pytest.mark.parametrize("array", [np.arange(6.0).reshape(2, 3), np.array(["a", "bc"]), np.array([b"a", b"bc"])])
def test_one_array_becomes_npy(array):
    assert tensorctl.save(array, "x.npy").format == "npy"
    for found in (np.load("x.npy"), tensorctl.load("x.npy")):
        np.testing.assert_array_equal(found, array, strict=True)


ONES = torch.ones(4)
CANNOT_HOLD = [
    ("x.safetensors", {"w": ONES}, {"compress": "fast"}, "compress"),
    ("x.safetensors", {"w": ONES}, {"store_as": "f16"}, "store_as"),
    ("x.pt", {"w": ONES}, {"base": "base.tckpt"}, "base"),
    ("x.safetensors", {"w": ONES}, {"metadata": {"step": 1}}, "step"),
    ("x.pt", {"w": ONES}, {"metadata": {"run": "x"}}, "run"),
    ("x.safetensors", {"model": {"w": ONES}}, {}, "flat"),
    ("x.safetensors", {"w": ONES, "note": "text"}, {}, "flat"),
    ("x.safetensors", {0: ONES}, {}, "flat"),
    ("x.safetensors", ONES, {}, "flat"),
    ("x.safetensors", {"w": ONES, "tail": ONES[2:]}, {}, "share memory"),
    ("x.safetensors", {"w": ONES.to_sparse()}, {}, "sparse"),
    ("x.safetensors", {"w": ONES.to(torch.complex128)}, {}, "c128"),
    ("x.safetensors", {"w": ONES, "a": np.ones(2)}, {}, "NumPy"),
    ("x.safetensors", {"__metadata__": ONES}, {}, "name"),
    ("x.pt", {"a": np.ones(2)}, {}, "NumPy"),
    ("x.pt", {"w": ONES, "folder": Path("runs")}, {}, "Path"),
    ("x.npz", {"w": ONES}, {}, "torch"),
    ("x.npz", {"w": np.ones(2, ml_dtypes.bfloat16)}, {}, "bf16"),
    ("x.npz", {"w": np.array([b"a"], object)}, {}, "strings"),
    ("x.npy", {"w": np.ones(2)}, {}, "one array"),
]


@pytest.mark.parametrize(("path", "value", "options", "words"), CANNOT_HOLD)
def test_what_a_format_cannot_hold_stays_whole_as_tckpt(save, path, value, options, words):
    tensorctl.save({"w": ONES}, "base.tckpt")
    with pytest.warns(UserWarning, match="despite its name") as caught:
        result = save(value, path, **options)
    assert result.format == tensorctl.inspect(path).format == "tckpt"
    assert words in result.why_tckpt and "--" not in result.why_tckpt
    (warning,) = caught
    assert result.why_tckpt in str(warning.message) and warning.filename == __file__
    assert repr(tensorctl.load(path)) == repr(value)


def test_a_limit_that_shows_only_while_writing_also_leads_to_tckpt():
    words = np.array(["a\0"], np.dtypes.StringDType())
    with pytest.warns(UserWarning, match="NUL"):
        assert tensorctl.save({"w": words}, "x.npz").format == "tckpt"
    assert tensorctl.load("x.npz")["w"].tolist() == ["a\0"]


def test_a_file_can_be_saved_over_with_its_own_mapped_tensors():
    tensorctl.save({"w": torch.arange(1e5)}, "x.safetensors")
    tensorctl.save(tensorctl.load("x.safetensors") | {"b": ONES}, "x.safetensors")
    assert_same_tensors(load_file("x.safetensors"), {"w": torch.arange(1e5), "b": ONES})


def test_load_and_open_tell_of_data_that_was_not_read():
    import torch.distributed.checkpoint as dcp
    from tensorctl.distributed import Writer

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        dcp.save({"w": ONES * 0}, checkpoint_id="both")
        dcp.save({"w": ONES}, storage_writer=Writer("both"))
    assert tensorctl.open("both").unread == []
    Path("both/.metadata.replaced").rename("both/.metadata")
    with pytest.warns(tensorctl.UnreadDataWarning, match="torch's own writer"):
        assert_same_tensors(tensorctl.load("both"), {"w": ONES})
    with pytest.warns(tensorctl.UnreadDataWarning, match=r"both/\.metadata"):
        (part,) = tensorctl.open("both").unread
    assert (part.file, part.bytes) == ("both/.metadata", None)
