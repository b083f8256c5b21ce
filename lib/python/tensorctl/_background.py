"""Runs saves on a thread, in order, and has the interpreter wait for them."""

import atexit
import concurrent.futures
import logging
import os
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from . import _core
from ._encoder import Encoder
from ._options import Staging

_Result = TypeVar("_Result")

# Each holds a snapshot, so a loop that saves faster than the disk must wait rather than fill the memory.
_MOST_UNFINISHED = 2

_unfinished: list[Future[Any]] = []
os.register_at_fork(after_in_child=_unfinished.clear)


def wait_for_unfinished() -> None:
    concurrent.futures.wait(_unfinished.copy())


# For the saves that a daemon thread starts after the interpreter has joined the other threads.
atexit.register(wait_for_unfinished)


def take_snapshot(
    encoder: Encoder, threads: int, staging: Staging = "pinned", memory: _core.SnapshotMemory | None = None
) -> list[_core.Tensor]:
    concurrent.futures.wait(_unfinished[: -(_MOST_UNFINISHED - 1)])
    batches = encoder.batches(staging)
    tensors = _core.snapshot(next(batches), memory or _core.SnapshotMemory(), threads)
    # What came from a device is a copy already.
    tensors += (tensor for batch in batches for tensor in batch)
    return tensors


def _start_thread(work: Callable[[], None]) -> bool:
    """False where no thread can start, or where the interpreter is exiting and would not wait for it."""
    if sys.is_finalizing() or not threading.main_thread().is_alive():
        return False
    try:
        threading.Thread(target=work, name="tensorctl.save_async", daemon=False).start()
    except RuntimeError:
        return False
    return True


def start_save(write: Callable[[], _Result], snapshot: list[Any], failure: str) -> Future[_Result]:
    """Frees the snapshot afterwards. An error is also logged, after the words of `failure`, in case nobody asks."""
    future: Future[_Result] = Future()
    future.set_running_or_notify_cancel()
    earlier = _unfinished.copy()

    def work() -> None:
        concurrent.futures.wait(earlier)
        try:
            result = write()
            snapshot.clear()
        except BaseException as error:
            snapshot.clear()
            traceback.clear_frames(error.__traceback__)
            logging.getLogger("tensorctl").error("%s: %s", failure, error)
            future.set_exception(error)
        else:
            future.set_result(result)

    if _start_thread(work):
        _unfinished.append(future)
        future.add_done_callback(_unfinished.remove)
    else:
        work()
        if isinstance(interruption := future.exception(), KeyboardInterrupt | SystemExit):
            raise interruption
    return future
