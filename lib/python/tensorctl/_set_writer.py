"""The writing side of the plugin for torch.distributed.checkpoint."""

import contextlib
import io
import os
import pathlib
from dataclasses import dataclass
from typing import Any

import torch
from torch.distributed.checkpoint import (
    DefaultSavePlanner,
    Metadata,
    SavePlan,
    SavePlanner,
    StorageWriter,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import WriteItem
from torch.distributed.checkpoint.staging import BlockingAsyncStager
from torch.distributed.checkpoint.storage import WriteResult

from . import _core, _names, _torch
from ._encoder import Encoder
from ._errors import CorruptError, ExistsError, InvalidArgumentError, NotFoundError, UnstorableError, unsupported
from ._options import Compression, Path, Patterns, Staging, anchored, check_staging, path_text, save_options
from ._staging import stage
from ._targets import write_batches


@dataclass(frozen=True)
class _Place:
    file: tuple[str, int, int, bool]
    tensor: str
    dtype: str
    shape: tuple[int, ...]


def is_supported(path: Path) -> bool:
    return "://" not in path_text(path) or _core.is_url(path_text(path))


def set_folder(path: Path) -> str:
    if not is_supported(path):
        scheme = path_text(path).partition("://")[0]
        raise InvalidArgumentError(f"{scheme}:// is not a folder of a mounted file system, nor a known kind of URL")
    return anchored(path)


def _has_index(folder: str) -> bool:
    if not _core.is_url(folder):
        return os.path.exists(os.path.join(folder, _core.set_index_name))
    try:
        _core.identify_rank_file(folder, _core.set_index_name)
    except NotFoundError:
        return False
    except (CorruptError, InvalidArgumentError):
        pass
    return True


def completed(result: Any) -> Any:
    future: Any = torch.futures.Future()
    future.set_result(result)
    return future


def _make_folder(folder: str, sync: bool) -> None:
    missing = []
    parent = os.path.abspath(folder)
    while not os.path.exists(parent):
        parent = os.path.dirname(parent)
        missing.append(parent)
    os.makedirs(folder, exist_ok=True)
    for changed in missing if sync else ():
        _core.sync_folder(changed)


def keeps_steps_of(default: type, planner: object, steps: tuple[str, ...]) -> bool:
    """True if neither the planner's class nor the planner itself replaces any of these methods."""
    return all(getattr(getattr(planner, step, None), "__func__", None) is getattr(default, step) for step in steps)


def _written_dtype(name: str, places: list[_Place], planned: Any) -> str:
    """A planner may hand out another dtype than it planned."""
    dtypes = sorted({place.dtype for place in places if place.dtype and 0 not in place.shape})
    if len(dtypes) > 1:
        raise InvalidArgumentError(f"tensor {name!r}: the planner gave its pieces different dtypes: {dtypes}")
    return dtypes[0] if dtypes else _torch.DTYPE_NAMES[planned]


def _value_of(item: WriteItem, data: io.BytesIO) -> object:
    """The planner has just pickled a value of this process. It is stored as data, so that no file needs trust."""
    if not data.getvalue().startswith(b"PK"):
        raise UnstorableError(f"cannot store {item.index.fqn!r}: the planner did not serialise it with torch.save")
    data.seek(0)
    return torch.load(data, weights_only=False)


def _write_items(
    items: list[WriteItem], planner: SavePlanner, writer: _core.Writer, values: list[tuple[str, Any]]
) -> list[tuple[Any, int, Any]]:
    """Returns the index, the size, and the name, dtype and shape in the file, of each item. Adds to `values`."""
    # Another planner may lend one buffer again and again, and so needs each item written before it makes the next.
    can_wait = keeps_steps_of(DefaultSavePlanner, planner, ("resolve_data", "lookup_object", "transform_object"))
    encoder = Encoder()
    written: list[tuple[Any, int, Any]] = []
    for item in items:
        name, data = item.index.fqn, planner.resolve_data(item)
        if isinstance(data, io.BytesIO):
            values.append((name, encoder.node(_value_of(item, data), (name,), name)))
            written.append((item.index, len(data.getvalue()), ("", "", ())))
            continue
        dtype = _torch.DTYPE_NAMES.get(data.dtype)
        if data.layout != torch.strided or dtype not in _names.DTYPES:
            raise unsupported(name, f"a {data.dtype} tensor of the layout {data.layout} cannot be in pieces")
        described = item.tensor_data
        if described and data.shape != described.chunk.sizes and data.numel() + described.chunk.sizes.numel():
            raise InvalidArgumentError(
                f"tensor {name!r}: the planner planned a piece of {list(described.chunk.sizes)}, "
                f"but gave one of {list(data.shape)}"
            )
        placement = (described.size, described.chunk.offsets) if described else None
        stored_name = encoder.add_tensor(data.detach(), (name,), name, placement)
        written.append((item.index, data.nbytes, (stored_name, dtype, tuple(data.shape))))
        if not can_wait:
            write_batches(writer, encoder.batches())
    writer.set_tree(("map", "", values) if values else None, encoder.attributes())
    write_batches(writer, encoder.batches())
    return written


class Writer(StorageWriter, BlockingAsyncStager):
    """The storage_writer of dcp.save() and dcp.async_save(). `path` is a folder that all ranks share, or in a bucket.

    The arguments are those of tensorctl.save_async(). A checkpoint in the folder stays whole until the new one is.
    `base` is an earlier such folder beside this one, and each rank stores what differs from its own file there.
    """

    def __init__(
        self,
        path: Path,
        *,
        compress: Compression = None,
        store_as: object = None,
        keep_precision: Patterns = (),
        overwrite: bool = True,
        sync: bool = True,
        threads: int = 0,
        base: Path | None = None,
        staging: Staging = "pinned",
    ) -> None:
        check_staging(staging)
        BlockingAsyncStager.__init__(self)
        self._base = anchored(base) if base else ""
        self._staging = staging
        self.checkpoint_id = set_folder(path)
        self._overwrite = overwrite
        self._options = save_options(
            compress=compress, store_as=store_as, keep_precision=keep_precision, sync=sync, threads=threads
        )
        self._rank = 0
        self._is_coordinator = True

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Path) -> bool:
        return is_supported(checkpoint_id)

    def reset(self, checkpoint_id: Path | None = None) -> None:
        if checkpoint_id:
            self.checkpoint_id = set_folder(checkpoint_id)

    def stage(self, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        staged = stage(state_dict, self._staging, self._options["threads"])
        return super().stage(state_dict, *args, **kwargs) if staged is None else staged

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise InvalidArgumentError("one index commits the files of all ranks, so use_collectives must be True")
        self._is_coordinator = is_coordinator
        self._rank = kwargs.get("rank", torch.distributed.get_rank() if torch.distributed.is_initialized() else 0)

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        has_checkpoint = _has_index(self.checkpoint_id)
        if not self._overwrite and (has_checkpoint or _core.has_torch_checkpoint(self.checkpoint_id)):
            raise ExistsError(f"{self.checkpoint_id}: it holds a checkpoint already, and overwrite is False")
        needs_marker = self._is_coordinator and not has_checkpoint
        if _core.is_url(self.checkpoint_id):
            if needs_marker:
                _core.mark_unfinished_set(self.checkpoint_id)
            return plan
        _make_folder(self.checkpoint_id, self._options["sync"])
        if needs_marker:
            pathlib.Path(self.checkpoint_id, _core.set_marker_name).touch()
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        return plans

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Any:
        if not plan.items:
            return completed([])
        file_name = _core.fresh_rank_file_name(self._rank)
        options = self._options | {"base": self._base and _core.base_of_rank(self._base, self._rank)}
        own_name = [(_core.own_name_key, file_name)] if options["base"] else []
        with contextlib.closing(_core.Writer(os.path.join(self.checkpoint_id, file_name), options)) as writer:
            written = _write_items(plan.items, planner, writer, own_name)
            has_base = writer.commit().base is not None
        file = (*_core.identify_rank_file(self.checkpoint_id, file_name)[:3], has_base)
        return completed([WriteResult(index, size, _Place(file, *place)) for index, size, place in written])

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        files: dict[tuple[str, int, int, bool], int] = {}
        pieces: dict[str, list[Any]] = {}
        places: dict[str, list[_Place]] = {}
        for result in (result for of_rank in results for result in of_rank):
            place, index = result.storage_data, result.index
            start = tuple(index.offset or [0] * len(place.shape))
            piece = (files.setdefault(place.file, len(files)), place.tensor, start, place.shape)
            pieces.setdefault(index.fqn, []).append(piece)
            places.setdefault(index.fqn, []).append(place)

        paths = metadata.planner_data if isinstance(metadata.planner_data, dict) else {}
        entries: list[Any] = []
        for name, described in metadata.state_dict_metadata.items():
            path = [step if isinstance(step, int) else str(step) for step in paths.get(name, ())]
            if isinstance(described, TensorStorageMetadata):
                dtype = _written_dtype(name, places.get(name, []), described.properties.dtype)
                # Ranks that get no rows of a small tensor all report an empty piece at its end.
                filled = [piece for piece in pieces.get(name, []) if 0 not in piece[3]]
                entries.append((name, path, dtype, tuple(described.size), filled))
            else:
                entries.append((name, path, "", (), pieces.get(name, [])[:1]))
        self._commit(list(files), entries)

    def _commit(self, files: list[Any], entries: list[Any]) -> None:
        _core.commit_set(self.checkpoint_id, files, entries, self._options["sync"])
