"""Old and unusual files of PyTorch and NumPy are read with the names and values that those give them."""

import io
import pickle
import random
import shutil
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import old_torch
import pytest
import tensorctl as package
import torch
from helpers import BIN, ROOT, assert_same_tensors, hash_of, hashes, report, tensorctl
from safetensors.torch import load_file
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning")


def hashes_of(tensors):
    return {name: hash_of(torch.as_tensor(tensor)) for name, tensor in tensors.items()}


def assert_reads_as(path, tensors):
    assert hashes(path) == hashes_of(tensors)
    assert report("inspect", path)["unread"] == []
    tensorctl("verify", path)


def small_model():
    return nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Sequential(nn.Linear(2, 3, bias=False)))


def small_state():
    grid = torch.randn(3, 4)
    return {"grid": grid, "column": grid[1:, 2], "counts": torch.arange(5), "empty": torch.empty(0)}


@pytest.mark.parametrize("pickler", [old_torch.Python2Pickler, old_torch.Torch03Pickler, old_torch.Torch04Pickler])
def test_modules_and_parameters_of_old_versions(pickler):
    model = small_model()
    model[0].bias.requires_grad = False
    old_torch.save(model, "a.pth", pickler)
    old_torch.save(small_model(), "unrelated.pth", pickler)
    assert_reads_as("a.pth", torch.load("a.pth", weights_only=False).state_dict())
    assert_reads_as("a.pth", model.state_dict())
    tensorctl("diff", "a.pth", "unrelated.pth", status=1)
    tensorctl("convert", "a.pth", "copy.pt")
    copy = torch.load("copy.pt")
    assert (copy["0.weight"].requires_grad, copy["0.bias"].requires_grad) == (True, False)
    small_model().load_state_dict(copy)


def test_an_fx_module():
    torch.save(torch.fx.symbolic_trace(small_model()), "a.pt")
    assert_reads_as("a.pt", torch.load("a.pt", weights_only=False).state_dict())


def ignore(*arguments):
    pass


def shared_and_hooked():
    layer = nn.Linear(2, 2)
    layer.register_load_state_dict_pre_hook(ignore)  # torch wraps the hook in an object that refers to the layer.
    return nn.ModuleDict({"first": layer, "second": layer, "nested": nn.Sequential(layer)})


def test_a_shared_submodule_with_a_hook_has_each_of_its_names():
    model = shared_and_hooked()
    torch.save(model, "a.pt")
    assert_reads_as("a.pt", model.state_dict())
    assert report("inspect", "a.pt")["storages"] == 2


@pytest.mark.parametrize("protocol", [0, 1])
@pytest.mark.parametrize("pickler", [old_torch.Pickler, old_torch.Python2Pickler])
def test_the_first_two_pickle_protocols(protocol, pickler):
    array = np.arange(256, dtype=np.uint8).reshape(16, 16)
    notes = {
        "text": "größe\n\\u0041 '🤗\"",
        "ascii": "a\\b\n'",
        "rate": 1e-05,
        "big": -(2**70),
        "flags": [True, False, 1],
    }
    with Path("a.pkl").open("wb") as file:
        pickler(file, protocol).dump({"array": array, "tensor": torch.arange(3.0), "notes": notes})
    assert_reads_as("a.pkl", {"array": array, "tensor": torch.arange(3.0)})
    assert repr(package.load("a.pkl")["notes"]) == repr(notes)
    state = small_state()
    for zipped in (False, True):
        old_torch.save(state, "a.pt", pickler, protocol, zipped)
        assert_reads_as("a.pt", state)


def test_the_tar_format():
    state = small_state()
    old_torch.write_tar(old_torch.tar_members(state), "a.pth")
    assert_same_tensors(torch.load("a.pth", weights_only=False), state)
    assert_reads_as("a.pth", state)
    copy = package.load("a.pth")
    assert copy["column"].untyped_storage().data_ptr() == copy["grid"].untyped_storage().data_ptr()


@pytest.mark.parametrize("path", ["folder", "folder/a", "folder/a/data.pkl"])
def test_an_unzipped_archive(path):
    state = small_state()
    torch.save(state, "a.pth")
    shutil.unpack_archive("a.pth", "folder", "zip")
    assert_reads_as(path, state)
    Path("folder/a/data/0").unlink()
    assert '"data/0" is missing' in tensorctl("inspect", path, status=2).stderr


def damaged_copies(content, rng):
    for _ in range(25):
        position = rng.randrange(len(content))
        yield content[:position]
        yield content[:position] + bytes([rng.choice(b"\0\xff\n\\'(.0-9")]) + content[position + 1 :]


def assert_ends_in_order(path):
    """Neither format has checksums, so a changed byte may well go unnoticed."""
    done = subprocess.run([BIN / "tensorctl", "inspect", path, "--hash"], capture_output=True, timeout=60, check=False)
    assert done.returncode in (0, 2), done.stderr
    assert done.returncode == 0 or (path.encode() in done.stderr and b"internal" not in done.stderr), done.stderr


def test_a_damaged_tar_is_an_error_and_no_crash():
    members = old_torch.tar_members(small_state())
    for name in ("pickle", "tensors", "storages"):
        for content in damaged_copies(members[name], random.Random(0)):
            old_torch.write_tar(members | {name: content}, "a.pth")
            assert_ends_in_order("a.pth")
            if len(content) < len(members[name]):
                tensorctl("inspect", "a.pth", status=2)
    old_torch.write_tar(members, "a.pth")
    whole = Path("a.pth").read_bytes()
    for length in range(600, len(whole.rstrip(b"\0")), 300):
        Path("cut.pth").write_bytes(whole[:length])
        assert "corrupt" in tensorctl("inspect", "cut.pth", status=2).stderr


@pytest.mark.parametrize("pickler", [old_torch.Pickler, old_torch.Python2Pickler])
def test_a_damaged_protocol_0_pickle_is_an_error_and_no_crash(pickler):
    whole = io.BytesIO()
    pickler(whole, 0).dump({"w": np.arange(3.0), "text": "é\n", "numbers": [1.5, 2**70, True]})
    for content in damaged_copies(whole.getvalue(), random.Random(0)):
        Path("a.pkl").write_bytes(content)
        assert_ends_in_order("a.pkl")
        if len(content) < whole.tell():
            tensorctl("inspect", "a.pkl", status=2)


def test_members_of_an_npz_without_the_suffix():
    with zipfile.ZipFile("a.npz", "w") as archive:
        for name in ("first", "second.bin"):
            with archive.open(name, "w") as member:
                np.save(member, np.random.default_rng(len(name)).random((2, 3)))
    assert_reads_as("a.npz", dict(np.load("a.npz")))


def test_arrays_as_dill_pickles_them(monkeypatch):
    def _create_array(function, arguments, state, attributes):
        array = function(*arguments)
        array.__setstate__(state)
        return array

    _create_array.__module__, _create_array.__qualname__ = "dill._dill", "_create_array"
    monkeypatch.setitem(sys.modules, "dill", types.ModuleType("dill"))
    monkeypatch.setitem(sys.modules, "dill._dill", types.SimpleNamespace(_create_array=_create_array))

    class DillPickler(old_torch.Pickler):
        def reducer_override(self, value):
            return (_create_array, (*value.__reduce__(), None)) if type(value) is np.ndarray else NotImplemented

    with Path("a.pkl").open("wb") as file:
        DillPickler(file, 2).dump({"rows": np.arange(6.0).reshape(2, 3), "columns": np.arange(6).reshape(2, 3).T})
    assert_reads_as("a.pkl", pickle.loads(Path("a.pkl").read_bytes()))


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize(
    "name",
    ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"],
)
def test_arrays_of_ml_dtypes(name, protocol):
    array = np.array([[0.5, 1, 2], [4, 3, 1.5]]).astype(getattr(ml_dtypes, name))
    arrays = {"rows": array.reshape(3, 2), "columns": array.T}
    Path("a.pkl").write_bytes(pickle.dumps(arrays, protocol))
    copy = package.load("a.pkl", "torch")
    for key, value in arrays.items():
        assert copy[key].dtype == getattr(torch, name)
        assert copy[key].float().tolist() == value.astype(np.float32).tolist()


@pytest.mark.parametrize(("name", "dtype"), [("int4", "i4"), ("uint4", "u4"), ("float4_e2m1fn", "f4_e2m1")])
def test_narrow_arrays_of_ml_dtypes(name, dtype):
    array = np.array([[1, 2], [6, 0 if name == "uint4" else -4]]).astype(getattr(ml_dtypes, name)).T
    Path("a.pkl").write_bytes(pickle.dumps({"w": array}))
    np.savez("expected.npz", w=array.astype(np.float32))
    assert report("inspect", "a.pkl")["tensors"][0]["dtype"] == dtype
    tensorctl("diff", "a.pkl", "expected.npz", "--allow", "dtype")


def test_a_dict_of_weights_in_npy_and_npz():
    kernel, bias = np.arange(6, dtype=np.float32).reshape(2, 3), np.ones(3)
    weights = {"conv": [kernel, bias], "head": {"w": kernel.T}, "epoch": 3}
    np.save("a.npy", weights)
    assert_reads_as("a.npy", {"conv.0": kernel, "conv.1": bias, "head.w": kernel.T})
    assert package.load("a.npy")["epoch"] == 3
    np.savez("a.npz", net=weights, ragged=np.array([kernel[0], bias[:2]], dtype=object), plain=bias)
    expected = {"net.conv.0": kernel, "net.conv.1": bias, "net.head.w": kernel.T}
    assert_reads_as("a.npz", expected | {"ragged.0": kernel[0], "ragged.1": bias[:2], "plain": bias})
    loaded = package.load("a.npz")
    assert loaded.keys() == np.load("a.npz").keys()
    assert np.array_equal(loaded["net"]["head"]["w"], kernel.T)


def test_nothing_in_an_npy_is_run():
    class Creates:
        def __reduce__(self):
            return open, ("created", "w")

    np.save("a.npy", {"w": np.ones(2), "other": Creates()})
    assert hashes("a.npy") == hashes_of({"w": np.ones(2)})
    assert any(name.endswith(".open") for name in report("inspect", "a.npy")["globals"])
    assert not Path("created").exists()


def test_a_text_array_with_a_lone_surrogate():
    words = np.array(["plain", "a\ud800b", "\ud83e\udd17", "🤗"])
    np.save("a.npy", words)
    tensorctl("convert", "a.npy", "a.tckpt", "--strict")
    tensorctl("convert", "a.tckpt", "copy.npy", "--strict")
    assert Path("copy.npy").read_bytes() == Path("a.npy").read_bytes()
    assert package.load("a.npy").tolist() == words.tolist()


class Holder(nn.Module):
    def __init__(self, tensor):
        super().__init__()
        self.register_buffer("held", tensor)

    def forward(self):
        return self.held


SCRIPTED = {
    "conjugate": lambda: torch.randn(3, dtype=torch.complex64).conj(),
    "negated": lambda: torch.randn(3, dtype=torch.complex64).conj().imag,
    "coo": lambda: torch.randn(3, 4).relu().to_sparse(),
    "csr": lambda: torch.randn(3, 4).relu().to_sparse_csr(),
    "e4m3": lambda: torch.randn(4).to(torch.float8_e4m3fn),
    "e5m2": lambda: torch.randn(4).to(torch.float8_e5m2),
}


@pytest.mark.parametrize("kind", SCRIPTED)
def test_unusual_tensors_in_torchscript(kind):
    tensor = SCRIPTED[kind]()
    torch.jit.script(Holder(tensor)).save("a.pt")
    assert_reads_as("a.pt", {"held": tensor})
    tensorctl("convert", "a.pt", "copy.pt")
    copy = torch.load("copy.pt")
    assert_same_tensors(copy, {"held": tensor})
    assert copy["held"].layout == tensor.layout


class Shifted(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)
        self.shift = torch.randn(2)

    def forward(self, inputs):
        return super().forward(inputs) + self.shift


def test_torchscript_constants_are_left_out_of_a_state_dict_unless_they_are_the_weights():
    model = Shifted().eval()
    traced = torch.jit.trace(model, torch.ones(2))
    traced.save("traced.pt")
    assert_reads_as("traced.pt", model.state_dict() | {"constants.0": model.shift})
    assert 'outside its state dict: "constants.0"' in tensorctl("convert", "traced.pt", "traced.safetensors").stderr
    assert_same_tensors(load_file("traced.safetensors"), traced.state_dict())

    torch.jit.freeze(traced, preserved_attrs=["bias"]).save("frozen.pt")
    tensorctl("convert", "frozen.pt", "frozen.safetensors")
    assert {hash_of(model.weight), hash_of(model.shift)} <= set(hashes("frozen.safetensors").values())


def with_attribute():
    model = nn.Sequential(nn.Conv2d(2, 3, 1))
    model.stride = torch.tensor([8.0, 16.0])
    return model


@pytest.mark.parametrize(
    ("make", "outsider"),
    [
        (with_attribute, "stride"),
        (lambda: nn.LSTM(2, 2), "_flat_weights.0"),
        (lambda: nn.utils.weight_norm(nn.Linear(2, 2)), "weight"),
    ],
)
def test_a_converted_module_has_only_the_keys_of_its_state_dict(make, outsider):
    model = make()
    torch.save({"ema": model}, "a.pt")
    for output, load in (("out.pt", torch.load), ("out.safetensors", load_file)):
        warnings = tensorctl("convert", "a.pt", output, "--select", "ema").stderr
        assert f'outside its state dict: "{outsider}"' in warnings
        assert_same_tensors(load(output), model.state_dict())
        make().load_state_dict(load(output))
    tensorctl("convert", "a.pt", "strict.safetensors", "--strict", status=2)
    tensorctl("convert", "a.pt", "all.tckpt", "--strict")
    tensorctl("convert", "a.pt", "one.safetensors", "--include", f"ema.{outsider}")
    assert hashes("all.tckpt") == hashes("a.pt")
    assert hashes("one.safetensors") == {f"ema.{outsider}": hashes("a.pt")[f"ema.{outsider}"]}


def test_an_attribute_of_a_tensor_stays_one():
    weight = nn.Parameter(torch.randn(2))
    weight.scale = torch.randn(1)
    torch.save({"model": {"w": weight}}, "a.pt")
    tensorctl("convert", "a.pt", "a.tckpt", "--strict")
    for path in ("a.pt", "a.tckpt"):
        tensorctl("convert", path, "copy.pt", "--strict", "--check", "--force")
        copy = torch.load("copy.pt")
        assert list(copy) == ["model"]
        assert_same_tensors(copy["model"], {"w": weight})
        assert torch.equal(copy["model"]["w"].scale, weight.scale)


@pytest.mark.parametrize("zero_points", [[0.0, 3.0], [0.25, -7.5]])
def test_a_quantized_embedding_keeps_its_scheme(zero_points):
    table = torch.quantize_per_channel(
        torch.rand(2, 4), torch.tensor([0.1, 0.2]), torch.tensor(zero_points), 0, torch.quint8
    )
    torch.save({"table": table}, "a.pt")
    tensorctl("convert", "a.pt", "converted.pt", "--strict")
    package.save(package.load("a.pt"), "a.tckpt")
    tensorctl("convert", "a.tckpt", "saved.pt", "--strict")
    for copy in (torch.load("converted.pt"), torch.load("saved.pt"), package.load("a.tckpt")):
        assert copy["table"].qscheme() == torch.per_channel_affine_float_qparams
        assert torch.equal(copy["table"].dequantize(), table.dequantize())


def csr(columns):
    return torch.sparse_csr_tensor([0, 2, 3], columns, [1.0, 2.0, 3.0], (2, 3), check_invariants=False)


def test_a_csr_tensor_may_be_unsorted():
    package.save({"m": csr([2, 0, 1])}, "a.tckpt")
    copy = package.load("a.tckpt")["m"]
    assert copy.col_indices().tolist() == [2, 0, 1]
    assert torch.equal(copy.to_dense(), csr([2, 0, 1]).to_dense())
    assert hashes("a.tckpt") == {"m": hash_of(csr([2, 0, 1]))}


@pytest.mark.parametrize("columns", [[3, 0, 1], [2, -1, 1]])
def test_a_csr_index_out_of_range_is_refused(columns):
    torch.save({"m": csr(columns)}, "a.pt")
    with pytest.raises(package.CorruptError):
        package.load("a.pt")


@pytest.mark.parametrize("base", ["fx.pt", "hooked.pt", "members.npz"])
def test_an_incremental_file_that_knows_its_base_by_earlier_names(base):
    folder = ROOT / "testdata/earlier_names"
    incremental = folder / Path(base).with_suffix(".tckpt")
    assert report("inspect", incremental)["bases"] != []
    assert hashes(incremental) == hashes(incremental.with_suffix(".whole.tckpt"))
    assert hashes(incremental) != hashes(folder / base)
    tensorctl("verify", incremental)
