"""Writes the fuzzers' seeds for the formats that have no other files in testdata/."""

import argparse
import zipfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file


def path(name: str) -> Path:
    result = Path(__file__).parent / name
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
