"""save() and save_async()."""

import logging
import os
import warnings
from collections.abc import Mapping
from concurrent.futures import Future

from ._background import start_save, take_snapshot, wait_for_unfinished
from ._encoder import Encoder
from ._options import Compression, Path, Patterns, Staging, anchored, check_staging, path_text, save_options
from ._results import SaveResult
from ._targets import Target


def _warn_about(target: Target) -> None:
    for warning in target.take_warnings():
        warnings.warn(warning, stacklevel=3)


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
    wait_for_unfinished()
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
    staging: Staging = "pinned",
) -> Future[SaveResult]:
    """As save(), but returns once it has its own copy of the tensors, which may then change.

    Saves are written in the order of the calls, and the interpreter waits for them before it exits. A failure is
    raised from the future, and is also logged at once, in case nobody asks. During the exit, as from atexit, and
    where no thread can start, the file is written before this returns.

    The copy of a GPU's tensors is in pinned host memory that later saves use again. With staging="device" it is made
    on the GPU itself if there is room, which takes far less time.
    """
    check_staging(staging)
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
    tensors = take_snapshot(encoder, threads, staging)
    target.take([tensors])
    _warn_about(target)

    def write() -> SaveResult:
        result = target.write()
        for warning in target.take_warnings():
            logging.getLogger("tensorctl").warning("%s", warning)
        return result

    return start_save(write, tensors, f"tensorctl.save_async did not write {target.path}")
