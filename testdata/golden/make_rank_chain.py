"""Wrote rank_chain/: a set of two ranks, and a second one that is stored against it (index version 2).

Run it with `torchrun --standalone --nproc-per-node 2` in this folder. It was run with torch 2.13.0.
"""

import torch
import torch.distributed.checkpoint as dcp
from tensorctl.distributed import Writer
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

mesh = init_device_mesh("cpu", (2,))
weight = torch.arange(2048.0).reshape(32, 64)
dcp.save({"w": distribute_tensor(weight, mesh, [Shard(0)])}, storage_writer=Writer("rank_chain/first"))
weight[0, 0] = weight[-1, -1] = -1
writer = Writer("rank_chain/second", base="rank_chain/first")
dcp.save({"w": distribute_tensor(weight, mesh, [Shard(0)])}, storage_writer=writer)
torch.distributed.destroy_process_group()
