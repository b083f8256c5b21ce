"""save() and save_async()."""

import atexit
import concurrent.futures
import logging
import os
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import Future

from . import _core
from ._encoder import Encoder
from ._options import Compression, Path, Patterns, anchored, path_text, save_options
from ._results import SaveResult
from ._targets import Target

# Each holds a snapshot, so a loop that saves faster than the disk must wait rather than fill the memory.
_MOST_UNFINISHED = 2

_unfinished: list[Future[SaveResult]] = []
os.register_at_fork(after_in_child=_unfinished.clear)


def _wait_for_unfinished() -> None:
    concurrent.futures.wait(_unfinished.copy())


# For the saves that a daemon thread starts after the interpreter has joined the other threads.
atexit.register(_wait_for_unfinished)


def _warn_about(target: Target) -> None:
    for warning in target.take_warnings():
        warnings.warn(warning, stacklevel=3)


def _start_in_background(work: Callable[[], None]) -> bool:
    """False where no thread can start, or where the interpreter is exiting and would not wait for it."""
    if sys.is_finalizing() or not threading.main_thread().is_alive():
        return False
    try:
        threading.Thread(target=work, name="tensorctl.save_async", daemon=False).start()
    except RuntimeError:
        return False
    return True


def save(
    obj: object,
    path: Path,
    *,
    compress: Compression = None,
    store_as: object = None,
    keep_precision: Patterns = (),
    base: Path | None = None,
    metadata: Mapping[str, object] | None = None,
    overwrite: bool = True,
    sync: bool = True,
    threads: int = 0,
) -> SaveResult:
    """Writes nested containers of tensors and plain values to a file, atomically.

    A name such as "model.safetensors" or "state.pt" gives that format, if it can hold `obj` with these options.
    Otherwise the content is .tckpt, and a warning and the result's `why_tckpt` say so.

    `compress` is "fast" or "max", and lossless. `store_as` is "f16" or "bf16", and rounds wider floats, except those
    that match `keep_precision`. With `base`, only what differs from that checkpoint is stored. With `sync`, the file
    survives a power cut once this returns. It first waits for any save_async() that is under way.
    """
    options = save_options(
        compress=compress,
        store_as=store_as,
        keep_precision=keep_precision,
        base=base,
        overwrite=overwrite,
        sync=sync,
        threads=threads,
    )
    encoder = Encoder()
    target = Target(path_text(os.fspath(path)), options, encoder.whole(obj, metadata), encoder.attributes())
    _wait_for_unfinished()
    target.take(encoder.batches())
    _warn_about(target)
    result = target.write()
    _warn_about(target)
    return result


def save_async(
    obj: object,
    path: Path,
    *,
    compress: Compression = None,
    store_as: object = None,
    keep_precision: Patterns = (),
    base: Path | None = None,
    metadata: Mapping[str, object] | None = None,
    overwrite: bool = True,
    sync: bool = True,
    threads: int = 0,
) -> Future[SaveResult]:
    """As save(), but returns once it has its own copy of the tensors, which may then change.

    Saves are written in the order of the calls, and the interpreter waits for them before it exits. A failure is
    raised from the future, and is also logged at once, in case nobody asks. During the exit, as from atexit, and
    where no thread can start, the file is written before this returns.
    """
    options = save_options(
        compress=compress,
        store_as=store_as,
        keep_precision=keep_precision,
        base=base and anchored(base),
        overwrite=overwrite,
        sync=sync,
        threads=threads,
    )
    encoder = Encoder()
    target = Target(anchored(path), options, encoder.whole(obj, metadata), encoder.attributes())
    concurrent.futures.wait(_unfinished[: -(_MOST_UNFINISHED - 1)])
    batches = encoder.batches()
    tensors = _core.snapshot(next(batches), threads)
    # What came from a device is a copy already.
    tensors += (tensor for batch in batches for tensor in batch)
    target.take([tensors])
    _warn_about(target)

    future: Future[SaveResult] = Future()
    future.set_running_or_notify_cancel()
    earlier = _unfinished.copy()

    def write() -> None:
        concurrent.futures.wait(earlier)
        try:
            result = target.write()
            tensors.clear()
            for warning in target.take_warnings():
                logging.getLogger("tensorctl").warning("%s", warning)
        except BaseException as error:
            tensors.clear()
            traceback.clear_frames(error.__traceback__)
            logging.getLogger("tensorctl").error("tensorctl.save_async did not write %s: %s", target.path, error)
            future.set_exception(error)
        else:
            future.set_result(result)

    if _start_in_background(write):
        _unfinished.append(future)
        future.add_done_callback(_unfinished.remove)
    else:
        write()
        if isinstance(interruption := future.exception(), KeyboardInterrupt | SystemExit):
            raise interruption
    return future
