"""The Python package: what survives save and load."""

import collections
import io
import pathlib
import re
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import tensorctl
import torch
from helpers import ROOT, TORCH_DTYPES, assert_same_tensors, hash_of, hashes, random_tensor, raw_bytes, report
from helpers import tensorctl as command
from safetensors import safe_open
from tensorctl import _torch


def again(obj, framework=None, **options):
    tensorctl.save(obj, "x.tckpt", sync=False, **options)
    return tensorctl.load("x.tckpt", framework)


def address_of_storage(tensor):
    return tensor.untyped_storage().data_ptr()


@pytest.mark.parametrize("compress", [None, "fast", "max"])
def test_every_dtype_keeps_its_bits(compress):
    shapes = [(), (0, 3), (5, 7), (300, 300)]
    tensors = {
        f"{name}{shape}": random_tensor(dtype, shape) for name, dtype in TORCH_DTYPES.items() for shape in shapes
    }
    assert_same_tensors(again(tensors, compress=compress), tensors)
    assert hashes("x.tckpt") == {name: hash_of(tensor) for name, tensor in tensors.items()}

    arrays = tensorctl.load("x.tckpt", "numpy")
    for name, tensor in tensors.items():
        assert (f"torch.{arrays[name].dtype.name}", arrays[name].tobytes()) == (str(tensor.dtype), raw_bytes(tensor))
    assert all(type(array) is np.ndarray for array in again(arrays).values())
    assert_same_tensors(tensorctl.load("x.tckpt", "torch"), tensors)


def views():
    base = torch.arange(240.0).reshape(12, 20)
    wave = random_tensor(torch.complex64, (4, 6))
    return {
        "base": base, "tied": base, "rows": base[2:5], "columns": base[:, 3::4], "transposed": base.T,
        "bits": base.view(torch.int16)[1:, 1:], "wave": wave, "conjugate": wave.conj(), "negative": wave.conj().imag,
        "broadcast": torch.arange(3).expand(1000, 3), "gaps": torch.arange(100_000.0)[::1000],
    }  # fmt: skip


def assert_views_survived(found):
    assert_same_tensors(found, views())
    on_base = ("base", "tied", "rows", "columns", "transposed", "bits")
    assert len({address_of_storage(found[name]) for name in on_base}) == 1
    assert found["transposed"].stride() == (1, 20)
    assert found["conjugate"].is_conj() and address_of_storage(found["conjugate"]) == address_of_storage(found["wave"])
    found["base"][2, 3] = -1
    assert found["rows"][0, 3] == found["columns"][2, 0] == found["transposed"][3, 2] == -1
    assert pathlib.Path("x.tckpt").stat().st_size < 4000


@pytest.mark.parametrize("compress", [None, "fast"])
def test_ties_and_views_survive(compress):
    assert_views_survived(again(views(), compress=compress))
    arrays = tensorctl.load("x.tckpt", "numpy")
    assert np.shares_memory(arrays["base"], arrays["columns"])
    assert all(arrays[name].tobytes() == raw_bytes(tensor) for name, tensor in views().items())


def test_a_snapshot_keeps_ties_and_views():
    tensorctl.save_async(views(), "x.tckpt").result()
    assert_views_survived(tensorctl.load("x.tckpt"))


def test_device_tensors_are_copied_one_storage_at_a_time():
    """CPU tensors stand in for those of a GPU."""
    copies = []

    def copy_to_host(tensor):
        assert all(copy.expired() for copy in copies)
        copy = tensor.clone()
        copies.append(torch.multiprocessing.reductions.StorageWeakRef(copy.untyped_storage()))
        return copy

    with mock.patch.multiple(_torch, is_on_host=lambda _: False, _copy_to_host=copy_to_host):
        assert_views_survived(again(views()))
    assert len(copies) == 4


def test_numpy_layouts():
    base = np.arange(60, dtype=np.float32).reshape(6, 10)
    records = np.zeros(4, dtype=[("flag", "u1"), ("value", "<f8")])
    records["value"] = [1, 2, 3, 4]
    arrays = {
        "base": base, "backwards": base[::-1, ::-2], "fortran": np.asfortranarray(base), "scalar": np.array(2.5),
        "broadcast": np.broadcast_to(base[0], (3, 10)), "big": base.astype(">f4"), "field": records["value"],
    }  # fmt: skip
    for framework in (None, "torch"):
        found = again(arrays, framework)
        for name, array in arrays.items():
            assert found[name].shape == array.shape and np.array_equal(found[name], array), name
    found = tensorctl.load("x.tckpt")
    assert np.shares_memory(found["base"], found["backwards"])


@pytest.mark.parametrize(
    "array",
    [
        np.array([["é", ""], ["two words", "x"]]),
        np.array([b"a", b"\xff\x00b"]),
        np.array([b"ends in\x00", b""], dtype=object),
        np.array([-8, 7, 0, -1, 3], dtype=ml_dtypes.int4),
        np.array([[3, 0, 1]], dtype=ml_dtypes.uint2),
        np.array([0.5, -6, 1.5, 2], dtype=ml_dtypes.float4_e2m1fn),
    ],
)
def test_strings_and_packed_arrays(array):
    found = again(array)
    assert (found.dtype, found.tolist()) == (array.dtype, array.tolist())


def test_packed_values_are_those_that_the_library_reads():
    tensorctl.save({"a": np.array([-8, 7, 1], dtype=ml_dtypes.int4)}, "x.tckpt")
    assert re.search(r"-8,? +7,? +1\]", command("show", "x.tckpt", "a").stdout)
    pairs = torch.arange(12, dtype=torch.uint8).reshape(3, 4).view(torch.float4_e2m1fn_x2)
    assert again(pairs).view(torch.uint8).equal(pairs.view(torch.uint8))
    assert tensorctl.load("x.tckpt", "numpy")[0, :6].tolist() == [0, 0, 0.5, 0, 1, 0]


def test_anything_with_dlpack():
    class Foreign:
        def __init__(self, tensor, device=1):
            self.tensor, self.device = tensor, device

        def __dlpack__(self, **options):
            assert self.device == 1 or options["dl_device"] == (1, 0)
            return self.tensor.__dlpack__()

        def __dlpack_device__(self):
            return self.device, 0

    weights = random_tensor(torch.bfloat16, (6, 8))
    on_gpu = Foreign(torch.arange(5), device=2)
    found = again({"a": Foreign(weights), "b": Foreign(weights.T[1:]), "c": on_gpu, "d": on_gpu}, "torch")
    assert_same_tensors(found, {"a": weights, "b": weights.T[1:], "c": on_gpu.tensor, "d": on_gpu.tensor})
    assert address_of_storage(found["a"]) == address_of_storage(found["b"])
    assert found["c"].data_ptr() == found["d"].data_ptr()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_sparse_and_quantized_tensors():
    table = torch.nn.Embedding(100_000, 8, sparse=True)
    table(torch.tensor([7, 99_999, 7])).sum().backward()
    dense = torch.eye(4) * 3
    tensors = {
        "rows": table.weight.grad, "coo": dense.to_sparse(), "csr": dense.to_sparse_csr(),
        "csc": dense.to_sparse_csc(), "bsr": dense.to_sparse_bsr((2, 2)), "none": torch.zeros(3, 3).to_sparse(),
        "scaled": torch.quantize_per_tensor(dense, 0.5, 3, torch.quint8),
        "channels": torch.quantize_per_channel(dense, torch.rand(4) + 0.1, torch.arange(4), 1, torch.qint8),
    }  # fmt: skip
    tensorctl.save_async(tensors, "later.tckpt").result()
    for found in (again(tensors), tensorctl.load("later.tckpt")):
        assert_same_tensors(found, tensors)
        assert [each.layout for each in found.values()] == [each.layout for each in tensors.values()]
        assert found["rows"]._indices().tolist() == [[7, 99_999, 7]] and found["coo"].is_coalesced()
        assert all(found[name].dequantize().equal(tensors[name].dequantize()) for name in ("scaled", "channels"))
    assert pathlib.Path("x.tckpt").stat().st_size < 3000
    assert np.array_equal(tensorctl.open("x.tckpt", "numpy")["csr"], dense)
    with pytest.raises(tensorctl.UnsupportedError, match="scaled"):
        tensorctl.load("x.tckpt", "numpy")


TORCH_VALUES = [
    None, True, -(2**63), 2**64, -0.0, float("inf"), "é\0", b"\xff", bytearray(b"x"), 1 - 2j, (), [[], {}], {3, 4},
    {1: "a", (2, "b"): None, None: 0.5}, collections.OrderedDict(b=1, a=2), collections.Counter({30: 1}),
    torch.Size([2, 3]), torch.device("cuda:1"), torch.bfloat16,
]  # fmt: skip
OTHER_VALUES = [
    frozenset({1}), pathlib.Path("a/b"), np.float32(0.1), np.uint64(2**64 - 1), np.bool_(True), np.complex64(1j),
    np.float64(2), ml_dtypes.bfloat16(1.5), np.str_("x"), np.dtype("<i2"), "\udcff",
    tensorctl.Object("a.B", (1,), {"c": 2}),
]  # fmt: skip


def test_plain_values_keep_their_types():
    for value in [*TORCH_VALUES, *OTHER_VALUES, TORCH_VALUES]:
        found = again(value)
        assert (type(found), repr(found)) == (type(value), repr(value))
    assert again(10**5000) == 10**5000
    assert again(io.BytesIO(b"x")).getvalue() == b"x"


def test_names_are_paths_and_may_collide():
    found = again(
        {"a": {"b": torch.tensor(1)}, "a.b": torch.tensor(2), 3: [torch.tensor(3)], "": {"": torch.tensor(4)}}
    )
    assert (found["a"]["b"], found["a.b"], found[3][0], found[""][""]) == (1, 2, 3, 4)
    assert list(tensorctl.open("x.tckpt")) == ["a.b", "a.b#2", "3.0", "."]


def test_a_pt_file_made_from_it_is_faithful_and_back():
    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3))
    frozen = torch.nn.Parameter(torch.ones(2), requires_grad=False)
    state = {"model": model.state_dict(), "values": TORCH_VALUES, "live": [model[0].weight, frozen]}
    tensorctl.save(state, "x.tckpt")
    assert tensorctl.convert("x.tckpt", "x.pt", strict=True).losses == []
    torch.save(state, "torch.pt")
    assert tensorctl.diff("x.tckpt", "torch.pt", metadata=True).equal
    for found in (torch.load("x.pt"), tensorctl.load("x.tckpt"), tensorctl.load("torch.pt")):
        assert repr(found) == repr(state)
        assert found["model"]._metadata == state["model"]._metadata
        assert found["live"][0].data_ptr() == found["model"]["0.weight"].data_ptr()


@pytest.mark.parametrize("obj", [{"w": torch.ones(2)}, [torch.ones(2)], torch.ones(2)])
def test_metadata_stands_beside_the_object(obj):
    assert repr(again(obj, metadata={"step": 3, "run": "a"})) == repr(obj)
    assert tensorctl.open("x.tckpt").metadata == report("inspect", "x.tckpt")["metadata"] == {"step": 3, "run": "a"}
    tensorctl.convert("x.tckpt", "x.safetensors")
    assert safe_open("x.safetensors", "pt").metadata().items() >= {"step": "3", "run": "a"}.items()
    assert "step" in tensorctl.convert("x.tckpt", "x.pt").losses[0].detail
    assert repr(torch.load("x.pt")) == repr(obj)


def looped():
    items = []
    items.append(items)
    return items


def freed():
    tensor = torch.ones(100)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: len, "nothing is pickled"),
        (lambda: torch.nn.ReLU(), "state_dict"),
        (lambda: collections.namedtuple("Pair", "a b")(1, 2), "Pair"),
        (lambda: torch.empty(2, device="meta"), "no values"),
        (lambda: np.array([{}]), "objects"),
        (lambda: np.zeros(2, "datetime64[s]"), "datetime64"),
        (lambda: np.ma.array([1], mask=[True]), "MaskedArray"),
        (lambda: {torch.ones(1): 1}, "cannot hold a tensor"),
        (lambda: "\ud800", "surrogate"),
        (looped, "contains itself"),
        (freed, "freed"),
    ],
)
def test_what_cannot_be_stored_is_named_by_its_path(make, words):
    for save in (tensorctl.save, tensorctl.save_async):
        with pytest.raises(TypeError, match=rf"(?s)obj\['a'\]\[1\].*{words}") as caught:
            save({"a": [0, make()]}, "x.tckpt")
        assert caught.value.path[:2] == ("a", 1)
    assert not list(pathlib.Path().iterdir())


def test_nesting_is_limited_by_an_error():
    nested = []
    for _ in range(180):
        nested = [nested]
    assert again(nested) == nested
    with pytest.raises(tensorctl.UnstorableError, match="nested"):
        again([[[[[[[[[[[[nested]]]]]]]]]]]])


def test_store_as_and_base():
    state = {"w": torch.randn(512, 512), "tiny": torch.full((8,), 1e-20), "norm": torch.randn(8)}
    result = tensorctl.save(state, "half.tckpt", store_as=torch.float16, keep_precision="norm")
    assert_same_tensors(tensorctl.load("half.tckpt"), state | {"w": state["w"].half().float()})
    assert "tiny" in result.kept and result.store_as.max_abs == (state["w"] - state["w"].half()).abs().max()

    tensorctl.save_async(state, "1.tckpt")
    state["w"][5] += 1
    result = tensorctl.save(state, "2.tckpt", base="1.tckpt")
    assert result.base == "1.tckpt" and result.file_bytes < 10_000
    pathlib.Path("1.tckpt").rename("moved.tckpt")
    with pytest.raises(FileNotFoundError, match=r"1\.tckpt"):
        tensorctl.load("2.tckpt")
    assert_same_tensors(tensorctl.load("2.tckpt", moved_base="moved.tckpt"), state)


def test_training_resumes_with_the_same_losses():
    def start(seed):
        torch.manual_seed(seed)
        block = torch.nn.TransformerEncoderLayer(32, 2, 64, dropout=0.1, batch_first=True)
        model = torch.nn.Sequential(torch.nn.Embedding(50, 32), block, torch.nn.Linear(32, 50, bias=False))
        model[2].weight = model[0].weight
        adam = torch.optim.Adam(model.parameters(), lr=0.01)
        return {"model": model, "adam": adam, "schedule": torch.optim.lr_scheduler.MultiStepLR(adam, [12])}

    def train(run, steps):
        losses = []
        for _ in range(steps):
            tokens = torch.randint(50, (8, 10))
            loss = torch.nn.functional.cross_entropy(run["model"](tokens).transpose(1, 2), (tokens + 1) % 50)
            run["adam"].zero_grad()
            loss.backward()
            run["adam"].step()
            run["schedule"].step()
            losses.append(loss.item())
        return losses

    run = start(0)
    first = train(run, 10)
    state = {name: part.state_dict() for name, part in run.items()} | {"random": torch.get_rng_state()}
    tensorctl.save(state, "now.tckpt")
    pending = tensorctl.save_async(state, "later.tckpt", compress="fast")
    expected = train(run, 10)
    pending.result()
    assert expected[-1] < first[0] / 2

    # The first comes twice, since Adam updates the loaded tensors in place.
    for path in ("now.tckpt", "later.tckpt", "now.tckpt"):
        run, state = start(1), tensorctl.load(path)
        assert state["model"]["0.weight"].data_ptr() == state["model"]["2.weight"].data_ptr()
        for name, part in run.items():
            part.load_state_dict(state[name])
        torch.set_rng_state(state["random"])
        assert train(run, 10) == expected


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/distributed.md"])
def test_the_examples_of_the_manual_run(page):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples), {})
