"""Writes the fuzzers' seeds that the other files in testdata/ do not provide. Needs `tools/dev build`."""

import argparse
import contextlib
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file

TESTDATA = Path(__file__).resolve().parents[1]


def convert(*arguments: object) -> None:
    command = TESTDATA.parent / "build/release/bin/tensorctl"
    subprocess.run([command, "convert", "--force", "--quiet", *map(str, arguments)], check=True)


def pack(name: str, folder: Path, pattern: str = "**/*") -> None:
    """In the form that unpack() in tests/fuzz/targets.h reads."""
    files = sorted(filter(Path.is_file, folder.glob(pattern)))
    members = (f"\n==>{file.relative_to(folder)}\n".encode() + file.read_bytes() for file in files)
    path(f"folders/{name}.folder").write_bytes(b"".join(members))


def path(name: str) -> Path:
    result = TESTDATA / "fuzz" / name
    result.parent.mkdir(exist_ok=True)
    return result


weight = torch.arange(12.0).reshape(3, 4)
views = {"w": weight, "t": weight.t(), "row": weight[1], "wide": weight[0].expand(2, 4), "c": (weight[0] * 1j).conj()}
kinds = {
    "coo": weight.to_sparse(),
    "csr": weight.to_sparse_csr(),
    "bsr": weight.to_sparse_bsr((1, 2)),
    "quantized": torch.quantize_per_channel(weight, torch.ones(3), torch.zeros(3).long(), 0, torch.qint8),
    "parameter": torch.nn.Parameter(weight.bfloat16()),
}
values = {"args": argparse.Namespace(a={1, 2}, b=b"x"), 3: (None, 1 << 70, 0.5), "array": np.arange(3), "w": weight}
torch.save(views, path("pytorch/views.pt"))
torch.save(kinds, path("pytorch/kinds.pt"))
torch.save(values, path("pytorch/values.pt"), pickle_protocol=5)
torch.save(views | values, path("pytorch/legacy.pt"), _use_new_zipfile_serialization=False)
with (
    zipfile.ZipFile(path("pytorch/views.pt")) as stored,
    zipfile.ZipFile(path("pytorch/deflated.pt"), "w", zipfile.ZIP_DEFLATED) as deflated,
):
    for member in stored.namelist():
        deflated.writestr(member, stored.read(member))

np.save(path("numpy/fortran.npy"), np.asfortranarray(weight.numpy().astype(">f8")))
np.save(path("numpy/strings.npy"), np.array(["ab", "\xe9"]))
np.savez(path("numpy/stored.npz"), a=weight.numpy(), b=np.array([b"x"]))
np.savez_compressed(path("numpy/deflated.npz"), a=weight.numpy(), b=np.array(True))

save_file({"w": weight, "h": weight.half(), "e": torch.empty(0, 2)}, path("safetensors/plain.safetensors"))
save_file({"s": torch.tensor(1), "b": weight > 3}, path("safetensors/metadata.safetensors"), {"format": "pt"})

# These carry what only another format understands, which that format's writer then parses.
for source in ("onnx/everything.onnx", "gguf/plain.gguf", "bigdl/sequential.bigdl", "fuzz/pytorch/values.pt"):
    convert(TESTDATA / source, path(f"native/from_{Path(source).suffix[1:]}.tckpt"))

pack("onnx", TESTDATA / "onnx", "external.*")
pack("gguf", TESTDATA / "gguf", "split-*")
pack("bundle", TESTDATA / "tensorflow/partitioned")
pack("saved_model", TESTDATA / "tensorflow/saved_model")
pack("rank_set", TESTDATA / "golden/rank_set")
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    shutil.copy(TESTDATA / "bigdl/separate.bigdl", "module")
    shutil.copy(TESTDATA / "bigdl/separate.bin", "weight")
    pack("bigdl", Path())
    convert(path("safetensors/plain.safetensors"), "shards/", "--shard-size", "50")
    pack("shards", Path("shards"))
    dcp.save({"model": {"w": weight}, "step": 3}, checkpoint_id="dcp", no_dist=True)
    pack("dcp", Path("dcp"))
