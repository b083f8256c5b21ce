"""Times the package or the plugin beside its peers. Each line of output is a row of rows_python.py, as JSON."""

import ctypes
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from harness import BIN
from safetensors.torch import load_file, save_file
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

sys.path.insert(0, str(BIN.parent / "python"))
import tensorctl
from tensorctl.distributed import Reader, Writer

Work = Callable[[], object]
Tensors = dict[str, torch.Tensor]
RANKS = 2


def compare(work: str, ours: Work, peer_name: str, peer: Work, prepare: Callable[[Work], object]) -> None:
    times: dict[Work, list[float]] = {ours: [], peer: []}
    for round_number in range(int(sys.argv[2]) + 1):
        for call in (ours, peer) if round_number % 2 else (peer, ours):
            prepare(call)
            start = time.perf_counter()
            result = call()
            times[call].append(time.perf_counter() - start)
            del result
    if not dist.is_initialized() or dist.get_rank() == 0:
        print(json.dumps([work, times[ours][1:], peer_name, times[peer][1:]]), flush=True)


def require_equal(found: Tensors, expected: Tensors) -> None:
    if found.keys() != expected.keys() or not all(found[name].equal(expected[name]) for name in expected):
        raise SystemExit("the loaded tensors differ from the saved ones")


def touched(tensors: Tensors) -> Tensors:
    for tensor in tensors.values():
        tensor.sum()
    return tensors


def package(folder: Path) -> None:
    weights = {name: tensor.clone() for name, tensor in load_file("f32.safetensors").items()}
    ours, theirs = folder / "ours.tckpt", folder / "theirs"

    def save() -> None:
        tensorctl.save(weights, ours, sync=False)

    def clear(_: Work) -> None:
        for path in (ours, theirs):
            path.unlink(missing_ok=True)

    compare("`tensorctl.save`, no fsync", save, "safetensors' `save_file`", lambda: save_file(weights, theirs), clear)
    save()
    torch.save(weights, theirs)
    os.sync()
    compare(
        "`tensorctl.load`, verified, then summing every value",
        lambda: touched(tensorctl.load(ours)),
        "`torch.load`, then the same",
        lambda: touched(torch.load(theirs)),
        # As in a process that has just started, no freed memory is at hand.
        lambda _: ctypes.CDLL(None).malloc_trim(0),
    )
    require_equal(tensorctl.load(ours), weights)


def plugin_rank(rank: int, folder: Path) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=RANKS, rank=rank)
    mesh = init_device_mesh("cpu", (RANKS,))
    state = {
        name: distribute_tensor(tensor, mesh, [Shard(0)], src_data_rank=None).clone()
        for name, tensor in load_file("f32.safetensors").items()
    }
    target = {name: torch.zeros_like(tensor) for name, tensor in state.items()}
    ours, theirs = folder / "ours", folder / "theirs"

    def save() -> None:
        dcp.save(state, storage_writer=Writer(ours))

    def load() -> None:
        dcp.load(target, storage_reader=Reader(ours))

    def clear(call: Work) -> None:
        if rank == 0:
            shutil.rmtree(ours if call is save else theirs, ignore_errors=True)
            os.sync()
        dist.barrier()

    compare(
        f"`dcp.save` on {RANKS} ranks, with fsync",
        save,
        "`FileSystemWriter`",
        lambda: dcp.save(state, storage_writer=dcp.FileSystemWriter(theirs)),
        clear,
    )
    load()
    require_equal(*({name: tensor.to_local() for name, tensor in each.items()} for each in (target, state)))
    compare(
        f"`dcp.load` on {RANKS} ranks, verified",
        load,
        "`FileSystemReader`",
        lambda: dcp.load(target, storage_reader=dcp.FileSystemReader(theirs)),
        lambda _: dist.barrier(),
    )
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        if sys.argv[1] == "package":
            package(Path(scratch))
        else:
            torch.multiprocessing.spawn(plugin_rank, (Path(scratch).resolve(),), nprocs=RANKS)
