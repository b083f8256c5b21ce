"""The Python package: memory, lazy reading, background saves, the operations and errors."""

import os
import pickle
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import gguf
import numpy as np
import pytest
import tensorctl
import torch
from helpers import ROOT, assert_same_tensors, hash_of, raw_bytes
from helpers import tensorctl as command
from safetensors.torch import save_file


def is_mapped_from(path, tensor):
    for line in Path("/proc/self/maps").read_text().splitlines():
        begin, end = (int(part, 16) for part in line.split()[0].split("-"))
        if begin <= tensor.data_ptr() < end:
            return line.endswith(str(Path(path).resolve()))
    return False


def flip(path, offset):
    with open(path, "r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, offset)[0] ^ 1]), offset)


def run_python(code):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build/release/python")}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False)


WRITERS = {"x.tckpt": tensorctl.save, "x.safetensors": save_file, "x.pt": torch.save}


@pytest.mark.parametrize("path", WRITERS)
@pytest.mark.parametrize(
    "read", [lambda path: tensorctl.load(path, mmap=path == "x.pt" or None), lambda path: dict(tensorctl.open(path))]
)
def test_tensors_are_mapped_writable_and_outlive_the_file(path, read):
    large, small = torch.randn(700, 1000), torch.zeros(5)
    tensors = {"a": large, "equal": large.clone(), "b": small, "c": small.clone()}
    WRITERS[path](tensors, path)
    content = Path(path).read_bytes()
    found = read(path)
    assert is_mapped_from(path, found["a"]) and is_mapped_from(path, found["equal"])
    assert not is_mapped_from(path, tensorctl.load(path, mmap=False)["a"])
    found["a"] += 1
    found["b"] += 1
    assert Path(path).read_bytes() == content
    tensorctl.save({"other": torch.ones(3)}, path)
    assert_same_tensors(found, tensors | {"a": large + 1, "b": small + 1})


def test_each_lookup_gives_the_values_of_the_file():
    tensorctl.save({"a": torch.zeros(100_000), "step": 3}, "x.tckpt")
    with tensorctl.open("x.tckpt") as file:
        changed = file["a"].add_(1)
        assert not file["a"].any() and not file.get_slice("a")[:10].any()
        assert (len(file), "a" in file, file.get("b"), file.metadata) == (1, True, None, {"step": 3})
    assert changed.all()
    with pytest.raises(ValueError, match="closed"):
        file["a"]


def test_a_misaligned_file_is_copied():
    header = b'{"a":{"dtype":"F64","shape":[20000],"data_offsets":[0,160000]}}'
    Path("x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + np.arange(20000.0).tobytes())
    found = tensorctl.load("x.safetensors", "numpy")["a"]
    assert len(header) % 8 and found.flags.aligned and np.array_equal(found, np.arange(20000.0))


@pytest.mark.parametrize("compress", [None, "fast"])
def test_slices_agree_with_numpy(compress):
    base = torch.randn(40, 30, 20, dtype=torch.complex64)
    tensors = {"plain": base, "view": base.permute(2, 0, 1)[1::2].conj(), "sparse": base.real.relu().to_sparse()}
    tensorctl.save(tensors, "x.tckpt", compress=compress)
    chooser = random.Random(0)

    def pick():
        bounds = [chooser.choice([None, chooser.randint(-45, 45)]) for _ in range(2)]
        return chooser.choice([chooser.randint(-10, 9), slice(*bounds, chooser.choice([None, 2, -1, -7]))])

    with tensorctl.open("x.tckpt") as file:
        for name, tensor in tensors.items():
            expected, lazy = tensor.to_dense().resolve_conj().numpy(), file.get_slice(name)
            assert lazy.shape == expected.shape
            for _ in range(100):
                index = [pick() for _ in range(chooser.randint(0, 3))]
                index.insert(chooser.randint(0, len(index)), chooser.choice([..., None]))
                found = lazy[tuple(index)]
                assert (found.shape, raw_bytes(found)) == (
                    expected[tuple(index)].shape,
                    expected[tuple(index)].tobytes(),
                )
        for index, error in ((40, IndexError), ((0, 0, 0, 0), IndexError), ([1, 2], TypeError), (True, TypeError)):
            with pytest.raises(error):
                file.get_slice("plain")[index]


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("compress", [None, "fast"])
def test_damage_is_named_and_a_slice_elsewhere_never_meets_it(compress, mmap):
    weights = torch.randn(2048, 1024)
    flip("x.tckpt", tensorctl.save({"w": weights}, "x.tckpt", compress=compress).file_bytes // 2)
    lazy = tensorctl.open("x.tckpt", mmap=mmap).get_slice("w")
    assert lazy[:300, 5:9].equal(weights[:300, 5:9]) and lazy[-1].equal(weights[-1])
    for read in (lambda: lazy[900:1200], lambda: tensorctl.load("x.tckpt", mmap=mmap)):
        with pytest.raises(tensorctl.CorruptError, match="checksum") as caught:
            read()
        assert (caught.value.file, caught.value.tensor) == ("x.tckpt", "w")
    assert pickle.loads(pickle.dumps(caught.value)).tensor == "w"
    result = tensorctl.verify("x.tckpt")
    assert not result and (result.status, result.problems[0].tensor) == ("damaged", "w")


def test_a_damaged_pt_file_does_not_load():
    torch.save({"w": torch.randn(2048, 1024)}, "x.pt")
    flip("x.pt", 5_000_000)
    with pytest.raises(tensorctl.CorruptError):
        tensorctl.load("x.pt")
    assert tensorctl.load("x.pt", verify=False)["w"].shape == (2048, 1024)


@pytest.mark.parametrize(
    "path", ["gguf/plain.gguf", "onnx/external.onnx", "tensorflow/saved_model", "bigdl/sequential.bigdl"]
)
def test_other_formats_load_as_arrays(path):
    import xxhash

    path = ROOT / "testdata" / path
    file = tensorctl.open(path)
    expected = [each for each in tensorctl.inspect(path, hash=True).tensors if each.dtype in ("f32", "f16", "i64")]
    assert expected and tensorctl.load(path)
    for each in expected:
        assert xxhash.xxh3_128_hexdigest(file[each.name].tobytes()) == each.xxh128


def test_gguf_blocks_and_numpy_files():
    blocks = gguf.quantize(np.random.default_rng(0).normal(size=(4, 64)).astype("f4"), gguf.GGMLQuantizationType.Q8_0)
    writer = gguf.GGUFWriter("x.gguf", "test")
    writer.add_tensor("w", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file(), writer.close()
    expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q8_0)
    assert np.array_equal(tensorctl.load("x.gguf")["w"], expected)
    assert np.array_equal(tensorctl.open("x.gguf").get_slice("w")[1:, 30:40], expected[1:, 30:40])

    np.save("x.npy", expected)
    np.savez_compressed("x.npz", w=expected, words=np.array(["a", "bc"]))
    assert np.array_equal(tensorctl.load("x.npy"), expected)
    assert np.array_equal(tensorctl.load("x.npz")["w"], expected)
    assert tensorctl.load("x.npz")["words"].tolist() == ["a", "bc"]


def test_the_classes_of_a_pickle_stay_data():
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    torch.save({"x": MakesFolder(), "w": torch.ones(1)}, "x.pt")
    assert tensorctl.load("x.pt")["x"] == tensorctl.Object("posix.mkdir", ("made",))
    assert not Path("made").exists()


def test_the_operations_return_typed_results():
    weights = torch.arange(6.0).reshape(2, 3)
    tensorctl.save({"model": {"w": weights, "tied": weights}, "step": 7}, "a.tckpt")
    found = tensorctl.inspect("a.tckpt", hash=True, stats=True)
    first, second = found.tensors
    assert (found.format, found.parameters, found.metadata) == ("tckpt", 6, {"step": 7})
    assert (first.name, first.dtype, first.shape, first.xxh128) == ("model.w", "f32", (2, 3), hash_of(weights))
    assert (first.stats.max, first.tied_to, second.tied_to) == (5, None, "model.w")

    converted = tensorctl.convert("a.tckpt", "b.safetensors", select="model", cast="f16", rename={"^w$": "v"})
    assert (converted.output_format, [loss.kind for loss in converted.losses]) == ("safetensors", ["sharing"])
    assert_same_tensors(tensorctl.load("b.safetensors"), {"v": weights.half(), "tied": weights.half()})
    assert tensorctl.verify("b.safetensors").status == "unchecked" and tensorctl.verify("no").status == "missing"
    Path("hashes.json").write_text(command("inspect", "b.safetensors", "--hash", "--json").stdout)
    assert tensorctl.verify("b.safetensors", against="hashes.json").status == "ok"

    tensorctl.save({"model": {"w": weights + 0.25, "tied": weights}, "step": 8}, "c.tckpt")
    (changed,) = tensorctl.diff("a.tckpt", "c.tckpt").tensors
    assert (changed.name, changed.status, changed.mismatched, changed.max_abs) == ("model.w", "changed", 6, 0.25)
    assert tensorctl.diff("a.tckpt", "c.tckpt", atol=0.3).equal
    assert tensorctl.inspect(ROOT / "testdata/onnx/everything.onnx").graph.nodes > 0


def test_errors_are_those_of_python():
    ones = torch.ones(2)
    tensorctl.save({"a": ones, "b": ones}, "x.tckpt")
    Path("text").write_text("not a checkpoint")
    for error, words, call in (
        (FileNotFoundError, "missing", lambda: tensorctl.load("missing")),
        (FileNotFoundError, "missing", lambda: tensorctl.save({}, "missing/x.tckpt")),
        (FileExistsError, "x.tckpt", lambda: tensorctl.save({}, "x.tckpt", overwrite=False)),
        (OSError, "space", lambda: tensorctl.save({}, "/dev/full")),
        (ValueError, "text", lambda: tensorctl.open("text")),
        (ValueError, "zip", lambda: tensorctl.save({}, "y", compress="zip")),
        (ValueError, "jax", lambda: tensorctl.load("x.tckpt", "jax")),
        (ValueError, "threads", lambda: tensorctl.load("x.tckpt", threads=-1)),
        (ValueError, "null", lambda: tensorctl.load("x.tckpt\0")),
        (ValueError, "step", lambda: tensorctl.save({"step": 1}, "y", metadata={"step": 2})),
        (tensorctl.LossyError, "share", lambda: tensorctl.convert("x.tckpt", "y.safetensors", strict=True)),
    ):
        with pytest.raises(error, match=words) as caught:
            call()
        assert isinstance(caught.value, tensorctl.Error)
    assert sorted(os.listdir()) == ["text", "x.tckpt"]


def test_async_saves_have_their_own_snapshot_and_keep_their_order():
    weights = torch.zeros(1 << 20)
    futures = []
    for step in range(6):
        futures.append(tensorctl.save_async({"w": weights}, f"{step % 3}.tckpt", compress="fast", sync=False))
        weights += 1
    assert all(future.result().tensors == 1 for future in futures)
    assert [tensorctl.load(f"{slot}.tckpt")["w"].unique().tolist() for slot in range(3)] == [[3], [4], [5]]
    with pytest.raises(FileNotFoundError):
        tensorctl.save_async({}, "missing/x.tckpt").result()


def test_without_torch_an_exit_waits_for_saves_and_tells_of_failures():
    tensorctl.save({"w": torch.ones(3, dtype=torch.bfloat16), "size": torch.Size([3])}, "torch.tckpt")
    done = run_python(
        "import sys; sys.modules['torch'] = None\n"
        "import numpy, tensorctl\n"
        "print(tensorctl.load('torch.tckpt'))\n"
        "tensorctl.save_async({}, 'missing/x.tckpt')\n"
        "tensorctl.save_async(numpy.arange(5e6), 'late.tckpt', compress='max')\n"
    )
    assert done.stdout == "{'w': array([1, 1, 1], dtype=bfloat16), 'size': (3,)}\n", done.stderr
    assert "missing/x.tckpt" in done.stderr
    assert np.array_equal(tensorctl.load("late.tckpt"), np.arange(5e6))


def test_other_threads_run_during_a_save_and_ctrl_c_ends_it():
    """The save blocks on a pipe, which only a Python thread drains."""
    os.mkfifo("pipe")
    received = 0

    def drain():
        nonlocal received
        with open("pipe", "rb", buffering=0) as pipe:
            pipe.read(1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            handled.wait()
            while data := pipe.read(1 << 16):
                received += len(data)

    def interrupt(*_):
        handled.set()
        raise KeyboardInterrupt

    handled, reader = threading.Event(), threading.Thread(target=drain)
    before = signal.signal(signal.SIGINT, interrupt)
    reader.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            tensorctl.save(torch.arange(1 << 24), "pipe")
    finally:
        signal.signal(signal.SIGINT, before)
    reader.join()
    assert received < 1 << 26
