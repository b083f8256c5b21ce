"""Loading to a GPU and saving from it. Without one, the stand-in driver tests the order of the copies, and errors."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorctl as tc
import torch
import torch.distributed.checkpoint as dcp
from gpus import HAS_GPU, RealGpu, StandIn
from helpers import TORCH_DTYPES, assert_same_tensors, random_tensor
from tensorctl.distributed import Reader, Writer

needs_stand_in = pytest.mark.skipif(HAS_GPU, reason="the real driver is loaded")


@pytest.fixture
def gpu():
    assert HAS_GPU or not os.environ.get("TENSORCTL_TEST_NEEDS_GPU"), "torch sees no GPU"
    with (RealGpu() if HAS_GPU else StandIn()).in_use() as found:
        yield found
    tc.release_pinned_memory()


def model():
    tensors = {name: random_tensor(dtype, (3, 5), 1) for name, dtype in TORCH_DTYPES.items()}
    return tensors | {"large": random_tensor(torch.bfloat16, (1500, 1111)), "empty": torch.empty(0, 3)}


def on_host(tensors):
    return {name: tensor.detach().cpu() for name, tensor in tensors.items()}


@pytest.mark.filterwarnings("ignore:the output has NaNs")
@pytest.mark.parametrize(
    ("name", "options"), [("m.tckpt", {}), ("m.tckpt", {"compress": "fast"}), ("m.safetensors", {}), ("m.pt", {})]
)
def test_every_dtype_arrives(gpu, name, options):
    saved = {key: tensor for key, tensor in model().items() if key != "c128"}
    tc.save(saved, name, **options)
    found = tc.load(name, device=gpu.device)
    assert all(gpu.holds(tensor) for tensor in found.values() if tensor.numel())
    assert_same_tensors(on_host(found), saved)


def test_ties_views_and_other_values_survive_both_ways(gpu):
    weight = gpu.put(torch.randn(600, 700))
    views = {"a": weight, "tied": weight, "t": weight.t(), "part": weight[3:9, 1::2]}
    lone = gpu.put(torch.randn(50, 60))[:, 7]
    state = {"views": views, "lone": lone, "p": torch.nn.Parameter(gpu.put(torch.ones(2))), "n": np.ones(2), "step": 3}
    for save in (tc.save, lambda *given: tc.save_async(*given).result()):
        save(state, "m.tckpt")
        found = tc.load("m.tckpt", device=gpu.device)
        assert_same_tensors(on_host(found["views"]), on_host(views))
        assert len({each.untyped_storage().data_ptr() for each in found["views"].values()}) == 1
        assert found["lone"].equal(lone) and isinstance(found["p"], torch.nn.Parameter) and gpu.holds(found["p"])
        assert isinstance(found["n"], np.ndarray) and found["step"] == 3
        assert os.path.getsize("m.tckpt") < weight.nbytes + 20_000


def test_a_cast_and_a_slice_on_the_way(gpu, bucket):
    weight = torch.randn(700, 900)
    tc.save({"w": weight, "tied": weight, "i": torch.arange(3)}, f"{bucket.url}/m.tckpt")
    found = tc.load(f"{bucket.url}/m.tckpt", device=gpu.device, dtype=torch.bfloat16)
    assert_same_tensors(on_host(found), {"w": weight.bfloat16(), "tied": weight.bfloat16(), "i": torch.arange(3)})
    assert found["w"].data_ptr() == found["tied"].data_ptr()
    with tc.open(f"{bucket.url}/m.tckpt", device=gpu.device) as opened:
        columns = opened.get_slice("w")[:, 300:600]
    assert gpu.holds(columns) and columns.cpu().equal(weight[:, 300:600])


def test_a_load_comes_after_the_work_that_is_queued(gpu):
    saved = {"w": torch.randn(1 << 20), "small": torch.randn(3)}
    tc.save(saved, "m.tckpt")
    targets = {"w": gpu.put(torch.zeros(1 << 20)), "small": torch.zeros(3)}
    gpu.fill_later(targets["w"], 9)
    tc.load_into(targets, "m.tckpt")
    assert HAS_GPU or gpu.count("queued") == 0
    assert_same_tensors(on_host(targets), saved)


@pytest.mark.parametrize("staging", [None, "pinned", "device"])
def test_a_save_has_the_queued_work_and_none_that_follows(gpu, staging):
    weight = gpu.put(torch.full((3 << 20,), 1, dtype=torch.uint8))
    # A stand-in for clone() is not queued, and so cannot wait.
    if HAS_GPU or staging != "device":
        gpu.fill_later(weight, 2)
    else:
        weight.fill_(2)
    pending = tc.save_async({"w": weight}, "m.tckpt", staging=staging) if staging else tc.save({"w": weight}, "m.tckpt")
    weight.fill_(3)
    assert not staging or pending.result().tensors == 1
    assert tc.load("m.tckpt")["w"].unique().tolist() == [2]


@pytest.mark.filterwarnings("ignore:torch.distributed is")
@pytest.mark.parametrize("staging", ["pinned", "device"])
def test_the_manager_the_plugin_and_a_follower(gpu, staging):
    weights = {name: gpu.put(tensor) for name, tensor in model().items()}
    with tc.CheckpointManager("run", incremental=True, staging=staging) as run:
        run.save(1, weights)
        weights["large"][::50, 3] = 1
        run.save(2, weights)
        held = run.restore(1, device=gpu.device)
        assert_same_tensors(on_host(held), model())
        result = tc.Follower(held).update(run.path(2))
    assert (result.changed, result.base_bytes_read) == (["large"], 0)
    assert_same_tensors(on_host(held), on_host(weights))

    pending = dcp.async_save(held, storage_writer=Writer("set", staging=staging))
    held["large"].zero_()
    pending.result()
    dcp.load(held, storage_reader=Reader("set"))
    assert_same_tensors(on_host(held), on_host(weights))


def test_a_damaged_chunk_leaves_the_gpu_usable(gpu):
    tc.save(model(), "m.tckpt")
    content = bytearray(Path("m.tckpt").read_bytes())
    content[len(content) // 2] ^= 1
    Path("bad.tckpt").write_bytes(content)
    with pytest.raises(tc.CorruptError, match=r"large.*checksum"):
        tc.load("bad.tckpt", device=gpu.device)
    assert HAS_GPU or (gpu.count("pinned"), gpu.count("queued")) == (0, 0)
    assert_same_tensors(on_host(tc.load("m.tckpt", device=gpu.device)), model())


@pytest.mark.skipif(not HAS_GPU, reason="it needs a GPU")
def test_a_full_gpu_is_left_as_it_was(gpu):
    tc.save({str(number): torch.full((32 << 20,), float(number)) for number in range(4)}, "m.tckpt")
    torch.cuda.empty_cache()
    before = torch.cuda.memory_allocated()
    torch.cuda.set_per_process_memory_fraction((before + (300 << 20)) / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.cuda.OutOfMemoryError):
            tc.load("m.tckpt", device="cuda")
        assert torch.cuda.memory_allocated() == before
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@needs_stand_in
def test_pinned_memory_is_bounded_and_used_again(gpu):
    weights = {"w": gpu.put(torch.arange(40 << 20, dtype=torch.int32))}
    tc.save(weights, "m.tckpt", sync=False)
    assert tc.load("m.tckpt", device="cuda")["w"].equal(weights["w"])
    assert 0 < gpu.count("pinned") <= 96 << 20
    tc.save_async(weights, "m.tckpt", sync=False).result()
    allocations = gpu.count("cuMemHostAlloc")
    tc.save_async(weights, "m.tckpt", sync=False).result()
    assert gpu.count("cuMemHostAlloc") == allocations
    tc.release_pinned_memory()
    assert gpu.count("pinned") == 0


@needs_stand_in
def test_driver_errors_are_named_and_a_save_outlasts_a_lack_of_pinned_memory(gpu):
    weights = {"w": gpu.put(torch.randn(1 << 20))}
    gpu.fail("cuMemHostAlloc", status=2)
    tc.save_async(weights, "m.tckpt").result()
    for name, work in (
        ("cuMemcpyHtoDAsync", lambda: tc.load("m.tckpt", device="cuda")),
        ("cuMemcpyDtoHAsync", lambda: tc.save({"w": weights["w"][1:]}, "m.tckpt")),
    ):
        gpu.fail(name, 2)
        with pytest.raises(tc.InputOutputError, match=r"GPU could not.*CUDA_ERROR_INVALID_VALUE"):
            work()
        tc.release_pinned_memory()
        assert gpu.count("pinned") == 0
    assert_same_tensors(tc.load("m.tckpt"), weights)


@needs_stand_in
def test_without_a_driver_the_error_says_so():
    tc.save({"w": torch.ones(2)}, "m.tckpt")
    with pytest.raises((tc.UnsupportedError, tc.NotFoundError), match="cannot load to cuda"):
        tc.load("m.tckpt", device="cuda")
    code = "from tensorctl import _core; _core.synchronize((0, 0))"
    environment = os.environ | {"PYTHONPATH": str(Path(tc.__file__).parents[1]), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False)
    assert "NVIDIA driver" in done.stderr


def test_a_device_that_torch_lacks_is_refused_in_one_line():
    tc.save({"w": torch.ones(2)}, "m.tckpt")
    with pytest.raises(tc.UnsupportedError, match=r"^cannot load to mps: [^\n]*$"):
        tc.load("m.tckpt", device="mps")
