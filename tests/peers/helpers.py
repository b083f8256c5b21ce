import json
import subprocess
from pathlib import Path

import torch
import xxhash

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/release/bin"

TORCH_DTYPES = {
    "f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16,
    "f8_e4m3": torch.float8_e4m3fn, "f8_e5m2": torch.float8_e5m2, "f8_e4m3fnuz": torch.float8_e4m3fnuz,
    "f8_e5m2fnuz": torch.float8_e5m2fnuz, "f8_e8m0": torch.float8_e8m0fnu,
    "i64": torch.int64, "i32": torch.int32, "i16": torch.int16, "i8": torch.int8,
    "u64": torch.uint64, "u32": torch.uint32, "u16": torch.uint16, "u8": torch.uint8,
    "bool": torch.bool, "c64": torch.complex64, "c128": torch.complex128,
}  # fmt: skip


def tensorctl(*arguments, status=0):
    done = subprocess.run([BIN / "tensorctl", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr or done.stdout
    return done


def report(*arguments, status=0):
    return json.loads(tensorctl(*arguments, "--json", status=status).stdout)


def peak_mib(*arguments):
    subprocess.run(["time", "--format=%M", "--output=peak", BIN / "tensorctl", *map(str, arguments)], check=True)
    return int(Path("peak").read_text()) / 1024


def hashes(path):
    return {tensor["name"]: tensor["xxh128"] for tensor in report("inspect", path, "--hash")["tensors"]}


def raw_bytes(tensor):
    dense = tensor.detach() if tensor.layout == torch.strided else tensor.to_dense()
    dense = dense.int_repr() if dense.is_quantized else dense.resolve_conj().resolve_neg()
    return dense.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()


def hash_of(tensor):
    return xxhash.xxh3_128_hexdigest(raw_bytes(tensor))


def random_tensor(dtype, shape, seed=0):
    """Any bit pattern, so NaNs, infinities and subnormals too."""
    count = torch.Size(shape).numel()
    generator = torch.Generator().manual_seed(seed)
    bits = torch.randint(
        2 if dtype == torch.bool else 256, (count * dtype.itemsize,), generator=generator, dtype=torch.uint8
    )
    return bits.view(dtype).reshape(shape) if count else torch.empty(shape, dtype=dtype)


def assert_same_tensors(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (found[name].dtype, found[name].shape) == (tensor.dtype, tensor.shape), name
        assert raw_bytes(found[name]) == raw_bytes(tensor), name


def download_model(name):
    from huggingface_hub import snapshot_download

    return Path(
        snapshot_download(name, allow_patterns=["model.safetensors", "*.json", "*.txt"], ignore_patterns=["*/*"])
    )
