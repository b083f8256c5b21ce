import concurrent.futures
import logging
import os
import threading
import traceback
import warnings
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import Any

from . import _core
from ._encoder import Encoder
from ._options import Compression, Path, Patterns, anchored, path_text, save_options
from ._results import SaveResult

# Each holds a snapshot, so a loop that saves faster than the disk must wait rather than fill the memory.
_MOST_UNFINISHED = 2
_OTHER_FORMATS = (".safetensors", ".pt", ".pth", ".bin", ".npy", ".npz", ".gguf", ".onnx")

_unfinished: list[Future[SaveResult]] = []
os.register_at_fork(after_in_child=_unfinished.clear)


def _warn_of_misleading(path: str) -> None:
    if path.lower().endswith(_OTHER_FORMATS):
        warnings.warn(
            f"{path} is written as .tckpt despite its name; tensorctl.convert writes other formats", stacklevel=3
        )


def write_file(
    path: str, options: dict[str, Any], tree: Any, attributes: Any, batches: Iterable[list[_core.Tensor]]
) -> SaveResult:
    writer = _core.Writer(path, options)
    try:
        writer.set_tree(tree, attributes)
        for batch in batches:
            writer.write(batch)
            # Before the next storage is copied from its device.
            batch.clear()
        return writer.commit()
    finally:
        writer.close()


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
    """Writes nested containers of tensors and plain values as a .tckpt file, atomically.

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
    target = path_text(os.fspath(path))
    _warn_of_misleading(target)
    encoder = Encoder()
    tree = encoder.whole(obj, metadata)
    concurrent.futures.wait(_unfinished.copy())
    return write_file(target, options, tree, encoder.attributes(), encoder.batches())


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
    raised from the future, and is also logged at once, in case nobody asks.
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
    target = anchored(path)
    _warn_of_misleading(target)
    encoder = Encoder()
    tree, attributes = encoder.whole(obj, metadata), encoder.attributes()
    concurrent.futures.wait(_unfinished[: -(_MOST_UNFINISHED - 1)])
    batches = encoder.batches()
    tensors = _core.snapshot(next(batches), threads)
    # What came from a device is a copy already.
    tensors += (tensor for batch in batches for tensor in batch)

    future: Future[SaveResult] = Future()
    future.set_running_or_notify_cancel()
    earlier = _unfinished.copy()

    def write() -> None:
        concurrent.futures.wait(earlier)
        try:
            result = write_file(target, options, tree, attributes, [tensors])
        except BaseException as error:
            tensors.clear()
            traceback.clear_frames(error.__traceback__)
            logging.getLogger("tensorctl").error("tensorctl.save_async did not write %s: %s", target, error)
            future.set_exception(error)
        else:
            future.set_result(result)

    threading.Thread(target=write, name="tensorctl.save_async", daemon=False).start()
    _unfinished.append(future)
    future.add_done_callback(_unfinished.remove)
    return future
