"""Jobs that run on several gloo processes."""

import datetime
import multiprocessing
import os
import signal
import tempfile

import tensorctl
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from helpers import assert_same_tensors, random_tensor
from tensorctl.distributed import Reader, Writer
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

# The ranks are forked from one process, so torch is imported once.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["torch.distributed.checkpoint", "torch.distributed.fsdp", "torch._dynamo"])


def enter(job, rank, size, store, folder, arguments):
    os.chdir(folder)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(seconds=60), size, rank)
    job(*arguments)
    dist.barrier()
    dist.destroy_process_group()


def launch(size, job, *arguments, meanwhile=None):
    """Returns the exit status of each rank. `meanwhile` gets their processes."""
    with tempfile.TemporaryDirectory() as scratch:
        ranks = [
            CONTEXT.Process(target=enter, args=(job, rank, size, f"{scratch}/store", os.getcwd(), arguments))
            for rank in range(size)
        ]
        for process in ranks:
            process.start()
        if meanwhile:
            meanwhile(ranks)
        for process in ranks:
            process.join()
    return [process.exitcode for process in ranks]


def whole(state):
    return {name: value.full_tensor() if isinstance(value, DTensor) else value for name, value in state.items()}


def training_run(seed):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(
        torch.nn.Embedding(101, 24), torch.nn.Linear(24, 3), torch.nn.Linear(3, 24), torch.nn.Linear(24, 101)
    )
    model[3].weight = model[0].weight
    fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    return model, torch.optim.Adam(model.parameters(), lr=0.01 * (seed + 1))


def all_tensors(model, adam):
    weights, moments = get_state_dict(model, adam)
    flat = {f"adam.state.{name}.{key}": value for name, of in moments["state"].items() for key, value in of.items()}
    return whole({f"model.{name}": value for name, value in weights.items()} | flat)


def train_and_save():
    model, adam = training_run(0)

    def step():
        model(torch.randint(101, (4, 5))).square().mean().backward()
        adam.step()

    step()
    expected = {name: tensor.clone() for name, tensor in all_tensors(model, adam).items()}
    if dist.get_rank() == 0:
        torch.save(expected, "expected.pt")
    state = dict(zip(("model", "adam"), get_state_dict(model, adam), strict=True)) | {"step": 1}
    dcp.save(state, storage_writer=Writer("plain"))
    pending = dcp.async_save(state, storage_writer=Writer("later", compress="fast"), process_group=dist.new_group())
    step()
    pending.result()


def resume():
    for folder in ("plain", "later"):
        model, adam = training_run(1)
        state = dict(zip(("model", "adam"), get_state_dict(model, adam), strict=True)) | {"step": 0}
        dcp.load(state, storage_reader=Reader(folder))
        set_state_dict(model, adam, model_state_dict=state["model"], optim_state_dict=state["adam"])
        assert_same_tensors(all_tensors(model, adam), torch.load("expected.pt"))
        assert (state["step"], adam.param_groups[0]["lr"], adam.param_groups[0]["betas"]) == (1, 0.01, (0.9, 0.999))


def matrices(seed):
    kinds = {"large": (torch.bfloat16, (1501, 1030)), "odd": (torch.float32, (5, 7, 2)), "few": (torch.int64, (1, 2))}
    return {name: random_tensor(dtype, shape, seed) for name, (dtype, shape) in kinds.items()}


def sharded(seed, mesh_shape, axes):
    mesh = init_device_mesh("cpu", mesh_shape)
    placements = [Replicate() if axis is None else Shard(axis) for axis in axes]
    return {
        name: distribute_tensor(each, mesh, placements, src_data_rank=None) for name, each in matrices(seed).items()
    }


def save_matrices(folder, seed, mesh_shape, axes):
    dcp.save(sharded(seed, mesh_shape, axes), storage_writer=Writer(folder, compress="fast"))


def load_matrices(folder, seed, mesh_shape, axes):
    state = sharded(seed + 100, mesh_shape, axes)
    dcp.load(state, storage_reader=Reader(folder))
    local = {name: each.to_local() for name, each in sharded(seed, mesh_shape, axes).items()}
    assert_same_tensors({name: each.to_local() for name, each in state.items()}, local)


def save_and_die(folder):
    from tensorctl import _encoder

    batches = _encoder.Encoder.batches

    def batches_then_death(encoder):
        yield from batches(encoder)
        os.kill(os.getpid(), signal.SIGKILL)

    if dist.get_rank() == dist.get_world_size() - 1:
        _encoder.Encoder.batches = batches_then_death
    save_matrices(folder, 2, (dist.get_world_size(),), [0])


def load_with_a_missing_file(folder, name):
    """Only the rank that needs the file fails."""
    try:
        load_matrices(folder, 1, (2,), [0])
    except dcp.CheckpointException as error:
        ((rank, (cause, _)),) = error.failures.items()
        assert rank == 1 and isinstance(cause, FileNotFoundError) and name in str(cause)
    else:
        raise AssertionError("it loaded")


def load_matrices_into(path, seed):
    for axis in (0, 1):
        state = sharded(seed + 100, (dist.get_world_size(),), [axis])
        tensorctl.load_into(state, path)
        assert_same_tensors(whole(state), matrices(seed))
