"""Makes incremental files that refer to their bases by the names that the first release gave the tensors.

usage: make.py TENSORCTL, where TENSORCTL is the command as built from commit f53c2d3.
Each NAME.whole.tckpt holds the same tensors as NAME.tckpt, without a base.
"""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

command = Path(sys.argv[1]).resolve()
os.chdir(Path(__file__).parent)
torch.manual_seed(0)

torch.save(torch.fx.symbolic_trace(nn.Sequential(nn.Linear(16, 16))), "fx.pt")

layer = nn.Linear(16, 16)
layer.register_load_state_dict_pre_hook(print)
torch.save(nn.ModuleDict({"first": layer, "second": layer}), "hooked.pt")

with zipfile.ZipFile("members.npz", "w") as archive:
    for name in ("bare", "suffixed.npy"):
        with archive.open(name, "w") as member:
            np.save(member, torch.randn(256).numpy())

for base in map(Path, ("fx.pt", "hooked.pt", "members.npz")):
    subprocess.run([command, "convert", base, base.with_suffix(".tckpt"), "--base", base, "--force"], check=True)
    subprocess.run([command, "convert", base, base.with_suffix(".whole.tckpt"), "--force"], check=True)
