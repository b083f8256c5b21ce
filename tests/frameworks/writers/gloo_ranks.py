"""Runs a job on several processes that talk over loopback."""

import datetime
import multiprocessing
import os
import tempfile

import torch
import torch.distributed as dist


def enter(job, rank, size, store, arguments):
    os.environ.update(GLOO_SOCKET_IFNAME="lo", RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size))
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(seconds=600), size, rank)
    job(*arguments)
    dist.barrier()
    dist.destroy_process_group()


def launch(size, job, *arguments):
    """The ranks are forked, so the frameworks are imported once."""
    with tempfile.TemporaryDirectory() as scratch:
        ranks = [
            multiprocessing.get_context("fork").Process(target=enter, args=(job, n, size, f"{scratch}/s", arguments))
            for n in range(size)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    if any(process.exitcode for process in ranks):
        raise SystemExit("a rank failed")
