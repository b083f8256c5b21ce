"""Jobs with a CheckpointManager on several gloo processes, for test_manager_ranks.py."""

import gc
import os
import signal

import pytest
import tensorctl as tc
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from helpers import assert_same_tensors
from ranks import whole
from tensorctl.distributed import Writer
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard, distribute_tensor

STEPS = 24


def tensors_at(step):
    frozen = torch.randn(256, 128, generator=torch.Generator().manual_seed(0))
    return {"frozen": frozen, "head": torch.randn(16, 8, generator=torch.Generator().manual_seed(step + 1))}


def sharded_at(step):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    return {
        name: distribute_tensor(each, mesh, [Shard(0)], src_data_rank=None) for name, each in tensors_at(step).items()
    }


def save_steps(run, steps, options, environment=None):
    os.environ.update(environment or {})
    with tc.CheckpointManager(run, distributed=True, incremental=True, **options) as manager:
        for step in steps:
            is_rewind = step <= (manager.latest_step() or -1)
            manager.save(step, sharded_at(step), metrics={"loss": abs(step - 2)}, rewind=is_rewind)
        assert manager.wait().tensors == 2 and manager.latest_step() == steps[-1]


def restore_step(run, expected, warning=None, environment=None):
    os.environ.update(environment or {})
    with tc.CheckpointManager(run, distributed=True) as manager:
        state = sharded_at(99)
        if warning:
            with pytest.warns(tc.RunWarning, match=warning):
                manager.restore(into=state)
        else:
            manager.restore(into=state)
        assert manager.restored_step == manager.latest_step() == expected
        assert_same_tensors(whole(state), tensors_at(expected))
        assert_same_tensors(manager.restore(), tensors_at(expected))
        # A question on one rank alone waits for no other.
        assert dist.get_rank() or manager.metrics(expected) == {"loss": abs(expected - 2)}


def save_with_base(folder, step, base):
    dcp.save(sharded_at(step), storage_writer=Writer(folder, base=base))


def meet_faults():
    with tc.CheckpointManager("run", distributed=True, preemption_signals=[signal.SIGUSR1]) as manager:
        assert manager.latest_step() is None and not manager.preempted
        with pytest.raises(tc.NotFoundError):
            manager.restore()
        manager.save(1, sharded_at(1))
        with pytest.raises(tc.InvalidArgumentError, match="rewind"):
            manager.save(1, sharded_at(1))
        # Only the last rank has what cannot be stored.
        manager.save(2, sharded_at(2) | ({"odd": range(3)} if dist.get_rank() == 1 else {}))
        assert dist.get_rank() or manager.latest_step() == 1
        with pytest.raises(tc.UnstorableError):
            manager.wait()
        with pytest.raises(tc.InvalidArgumentError, match="must be a dict"):
            manager.save(2, [] if dist.get_rank() == 1 else sharded_at(2))
        assert manager.all_steps() == [1]
        if dist.get_rank() == 1:
            signal.raise_signal(signal.SIGUSR1)
        assert manager.preempted
        manager.save(3, sharded_at(3))


def refuse_to_shard_a_file():
    with tc.CheckpointManager("run", distributed=True) as manager:
        with pytest.raises(tc.UnsupportedError, match="one process saved"):
            manager.restore(into=sharded_at(0))
        assert_same_tensors(manager.restore(), tensors_at(5))


def train(run):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 2048).requires_grad_(False), torch.nn.Linear(2048, 4))
    fully_shard(model, mesh=init_device_mesh("cpu", (dist.get_world_size(),)))
    adam = torch.optim.Adam(model[1].parameters())

    def state():
        return dict(zip(("model", "adam"), get_state_dict(model, adam), strict=True))

    options = {"keep_last": 2, "keep_best": 1, "metric": "loss", "incremental": True, "sync": False}
    with tc.CheckpointManager(run, distributed=True, **options) as manager, open(f"{run}.losses", "a") as losses:
        start = 0
        if manager.latest_step() is not None:
            found = manager.restore(into=state())
            set_state_dict(model, adam, model_state_dict=found["model"], optim_state_dict=found["adam"])
            start = manager.restored_step + 1
        for step in range(start, STEPS):
            batch = torch.randn(4, 8, generator=torch.Generator().manual_seed(step * 10 + dist.get_rank()))
            loss = model(batch).square().mean()
            loss.backward()
            adam.step()
            adam.zero_grad()
            print(dist.get_rank(), step, loss.item().hex(), file=losses, flush=True)
            manager.save(step, state(), metrics={"loss": loss})


def save_without_the_collector():
    def copies():
        return sum(type(each) is torch.Tensor and each.shape == (12345,) for each in gc.get_objects())

    gc.disable()
    state = {"w": torch.ones(12345)}
    with tc.CheckpointManager("run", distributed=True, sync=False) as manager:
        for step in range(4):
            manager.save(step, state)
        manager.wait()
        assert copies() == 1
