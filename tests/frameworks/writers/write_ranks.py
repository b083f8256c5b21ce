"""Saves one file for each rank, as verl does, and expects the tensors that torch gathers."""

import random
from pathlib import Path

import torch
import torch.distributed as dist
from expectation import expect, start
from gloo_ranks import launch
from torch.distributed._shard import sharded_tensor
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def save(name, state, kind="model", pattern="{kind}_world_size_{size}_rank_{rank}.pt"):
    Path(name).mkdir(exist_ok=True)
    torch.save(state, Path(name, pattern.format(kind=kind, size=dist.get_world_size(), rank=dist.get_rank())))


def expect_gathered(name, state):
    whole = {key: value.full_tensor() if isinstance(value, DTensor) else value for key, value in state.items()}
    if dist.get_rank() == 0:
        expect(name, whole)


def fsdp(words, width):
    model = torch.nn.Sequential(
        torch.nn.Embedding(words, width), torch.nn.Linear(width, 1), torch.nn.Linear(width, words, bias=False)
    )
    model[2].weight = model[0].weight
    model.register_buffer("table", torch.randn(3))
    fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    save("fsdp", model.state_dict())
    save("fsdp", {"state": {0: {"exp_avg": torch.ones_like(model[0].weight)}}}, "optim")
    save("fsdp", {"rng": torch.tensor([dist.get_rank()])}, "extra_state")
    expect_gathered("fsdp", model.state_dict())


def sharded(rows, columns):
    whole, rank = torch.randn(rows, 2 * columns), dist.get_rank()
    first = (1 - rank) * columns
    piece = sharded_tensor.Shard.from_tensor_and_offsets(whole[:, first : first + columns].clone(), [0, first], rank)
    save("sharded", {"w": sharded_tensor.init_from_local_shards([piece], *whole.shape)}, pattern="rank{rank:02}.pth")
    expect_gathered("sharded", {"w": whole})


def partial_sum():
    mesh = init_device_mesh("cpu", (2,))
    state = {"sum": DTensor.from_local(torch.ones(2), mesh, [Partial()])}
    state["w"] = distribute_tensor(torch.arange(4.0), mesh, [Shard(0)])
    save("partial", state | {"own": torch.tensor([dist.get_rank()])})


def on_two_ranks(seed, rows, columns):
    torch.manual_seed(seed)
    fsdp(rows, columns)
    sharded(rows, columns)
    partial_sum()


def on_four_ranks(seed, rows, columns):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(columns, 4 * rows), torch.nn.Linear(4 * rows, 2 * columns, bias=False))
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
    state = fully_shard(model, mesh=mesh["dp"]).state_dict()
    permuted = DeviceMesh("cpu", [[0, 2], [1, 3]])
    choices = {"grid": [Shard(1), Shard(0)], "twice": [Shard(0), Shard(0)], "copies": [Replicate(), Shard(1)]}
    for name, placements in choices.items():
        state[name] = distribute_tensor(torch.randn(rows, columns).bfloat16(), permuted, placements)
    state["flattened"] = distribute_tensor(torch.randn(rows, columns), mesh._flatten(), [Shard(0)])
    save("meshes", state)
    expect_gathered("meshes", state)


arguments = start()
pick = random.Random(arguments.seed).randint
sizes = (5, 3) if arguments.fixtures else (pick(500, 2000), pick(100, 700))
launch(2, on_two_ranks, arguments.seed, *sizes)
launch(4, on_four_ranks, arguments.seed, *sizes)
