"""Lightning's checkpoints as .tckpt content: `Trainer(plugins=[CheckpointIO(incremental=True)])`."""

import collections
import concurrent.futures
import contextlib
import functools
import inspect
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Mapping, MutableMapping
from concurrent.futures import Future
from typing import Any, TypeVar

import torch

from . import _core, _known_objects
from ._background import start_save, take_snapshot, wait_for_unfinished
from ._decoder import Object
from ._encoder import Encoder
from ._errors import InvalidArgumentError, UnstorableError
from ._loading import load
from ._options import Compression, Path, Staging, anchored, check_staging, save_options
from ._targets import write_native

__all__ = ["CheckpointIO", "load_from_checkpoint"]

_Module = TypeVar("_Module")
# Lightning comes as two packages, each with a base class of its own.
_BASE_MODULES = ("lightning.fabric.plugins.io.checkpoint_io", "lightning_fabric.plugins.io.checkpoint_io")
_CONFIG = "omegaconf.OmegaConf.create"
_CONFIG_TYPE = "omegaconf.DictConfig"


def _with_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """Copies only the containers in which something changes, so a state dict keeps its module versions."""
    if type(value) in (dict, collections.OrderedDict):
        items = {key: _with_leaves(item, change) for key, item in value.items()}
        return value if all(items[key] is value[key] for key in items) else type(value)(items)
    if type(value) in (list, tuple):
        changed = [_with_leaves(item, change) for item in value]
        return value if all(new is old for new, old in zip(changed, value, strict=True)) else type(value)(changed)
    return change(value)


def _as_data(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, dict) and kind.__name__ == "AttributeDict":
        return Object(f"{kind.__module__}.{kind.__name__}", (_with_leaves(dict(value), _as_data),))
    if omegaconf := sys.modules.get("omegaconf"):
        if isinstance(value, omegaconf.Container):
            return Object(_CONFIG, (omegaconf.OmegaConf.to_container(value, resolve=True),))
        if value is omegaconf.DictConfig:
            return Object(_CONFIG_TYPE)
    return value


def _as_literal(value: Any) -> Any:
    """OmegaConf would call a resolver for each "${" in a file's text."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _as_saved(value: Any) -> Any:
    """Also brings back what Lightning's own files have pickled, where it is one of the known classes."""
    if type(value) is not Object:
        return value
    name, arguments = value.class_name, _with_leaves(value.arguments, _as_saved)
    omegaconf = sys.modules.get("omegaconf")
    if name == _CONFIG and len(arguments) == 1:
        is_config = type(arguments[0]) in (dict, list)
        return (
            omegaconf.OmegaConf.create(_with_leaves(arguments[0], _as_literal))
            if omegaconf and is_config
            else arguments[0]
        )
    if name == _CONFIG_TYPE and not arguments:
        return omegaconf.DictConfig if omegaconf else dict
    if name.endswith(".AttributeDict") and len(arguments) == 1 and isinstance(arguments[0], dict):
        kind = _known_objects.find_loaded_class(name)
        return kind(arguments[0]) if isinstance(kind, type) and issubclass(kind, dict) else arguments[0]
    for exact_type in (name, _known_objects.ENUM):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            made = _known_objects.put_together(exact_type, name, arguments, _with_leaves(value.state, _as_saved))
            if made is not None:
                return made
    return value


def _read(path: Path, device: object = None, moved_base: Path | None = None) -> dict[str, Any]:
    # A mapping would keep the file's room on disk after it has been removed.
    return dict(_with_leaves(load(path, mmap=False, device=device, moved_base=moved_base), _as_saved))


class CheckpointIO:
    """A plugin for Lightning's Trainer and Fabric. Files keep Lightning's names, and nothing in them is pickled.

    With `incremental`, each is stored against a base of its own in the same folder, so `save_top_k` may delete any of
    them. With `background`, training goes on while a file is written, and its error is raised by the next call.
    The other arguments are those of tensorctl.save_async().
    """

    def __init__(
        self,
        *,
        incremental: bool = False,
        background: bool = False,
        compress: Compression = None,
        sync: bool = True,
        threads: int = 0,
        staging: Staging = "pinned",
    ) -> None:
        check_staging(staging)
        self._options = save_options(compress=compress, store_as=None, keep_precision=(), sync=sync, threads=threads)
        self._is_incremental = incremental
        self._is_in_background = background
        self._staging = staging
        self._pending: list[Future[None]] = []
        self._register()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pending": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Path, storage_options: Mapping[str, bool] | None = None
    ) -> None:
        """`storage_options` may set "incremental" and "background" for this file."""
        chosen = {"incremental": self._is_incremental, "background": self._is_in_background}
        if not set(storage_options or {}) <= set(chosen):
            raise InvalidArgumentError(f"storage_options may have only the keys {list(chosen)}")
        chosen |= storage_options or {}
        self.teardown()
        file = anchored(path)
        if not _core.is_url(file):
            os.makedirs(os.path.dirname(file), exist_ok=True)
        encoder = Encoder()
        try:
            tree = encoder.whole(_with_leaves(checkpoint, _as_data), None)
        except UnstorableError as error:
            if len(error.path) > 1 and "hyper_parameters" in str(error.path[0]):
                error.args = (f"{error}; leave it out with save_hyperparameters(ignore={[error.path[1]]})",)
            raise
        write = functools.partial(self._write, file, chosen["incremental"], tree, encoder.attributes())
        if chosen["background"]:
            tensors = take_snapshot(encoder, self._options["threads"], self._staging)
            self._pending.append(start_save(lambda: write(tensors), tensors, f"{file} was not saved"))
        else:
            wait_for_unfinished()
            write([tensor for batch in encoder.batches() for tensor in batch])

    def load_checkpoint(
        self, path: Path, map_location: object = None, weights_only: bool | None = None
    ) -> dict[str, Any]:
        """Also reads the files that Lightning wrote itself. It runs nothing in them, whatever `weights_only` says."""
        self.teardown()
        return _read(path, map_location if isinstance(map_location, str | torch.device) else None)

    def remove_checkpoint(self, path: Path) -> None:
        file, earlier = anchored(path), self._pending.copy()

        def remove() -> None:
            # The old checkpoint stays if the one that should take its place was not saved.
            if not any(each.exception() for each in earlier):
                _core.remove_checkpoint(file)

        if earlier:
            self._pending.append(start_save(remove, [], f"{file} was not removed"))
        else:
            remove()

    def teardown(self) -> None:
        """Waits for the work in the background, and raises its error."""
        concurrent.futures.wait(self._pending)
        pending, self._pending = self._pending, []
        for each in pending:
            each.result()

    def _write(self, file: str, is_incremental: bool, tree: Any, attributes: Any, tensors: list[_core.Tensor]) -> None:
        if is_incremental:
            result = _core.save_in_chain(file, tensors, self._options | {"tree": tree, "attributes": attributes})
        else:
            result = write_native(file, self._options, tree, attributes, [tensors])
        for warning in result.warnings:
            logging.getLogger("tensorctl").warning("%s", warning)

    @classmethod
    def _register(cls) -> None:
        for name in _BASE_MODULES:
            if name in sys.modules:
                sys.modules[name].CheckpointIO.register(cls)


def load_from_checkpoint(
    module_class: type[_Module], path: Path, *, moved_base: Path | None = None, **arguments: Any
) -> _Module:
    """In place of `module_class.load_from_checkpoint(path, **arguments)`, which asks no plugin."""
    checkpoint = _read(path, moved_base=moved_base)
    # It names a function to import and call, so only the caller may give one.
    for settings in checkpoint.values():
        for holder in (settings, getattr(settings, "__dict__", None)):
            if isinstance(holder, MutableMapping) and "_instantiator" in holder:
                del holder["_instantiator"]
    # Lightning unpickles what it is given, so it gets a pickle of our own plain data, never a file's.
    data = io.BytesIO()
    torch.save(checkpoint, data)
    data.seek(0)
    load_module: Any = module_class.load_from_checkpoint  # type: ignore[attr-defined]
    if "weights_only" in inspect.signature(load_module).parameters:
        arguments["weights_only"] = False
    module: _Module = load_module(data, **arguments)
    return module
