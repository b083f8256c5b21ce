"""The reading side of the plugin for torch.distributed.checkpoint."""

import io
import warnings
from typing import Any

import torch
from torch.distributed.checkpoint import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    DefaultLoadPlanner,
    LoadPlan,
    LoadPlanner,
    Metadata,
    ReadItem,
    StorageReader,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.metadata import StorageMeta, TensorProperties
from torch.distributed.checkpoint.planner import LoadItemType

from . import _core, _torch
from ._decoder import Decoder, tensor_names
from ._destinations import Destination, fill
from ._errors import InvalidArgumentError, UnreadDataWarning, unsupported
from ._options import Path
from ._reading import read_tensors, sliced
from ._set_writer import completed, is_supported, keeps_steps_of, set_folder


def _find_direct(target: Any, dtype: str) -> Destination | None:
    if type(target) is not torch.Tensor or target.dtype != _torch.DTYPES[dtype]:
        return None
    try:
        destination = Destination.of("", target)
    except InvalidArgumentError:
        return None
    return destination if destination.is_direct else None


def _hands_out_own_tensors(planner: LoadPlanner) -> bool:
    """Another planner may lend one buffer again and again, and so needs each item committed before the next."""
    return keeps_steps_of(DefaultLoadPlanner, planner, ("resolve_tensor", "transform_tensor", "commit_tensor"))


class Reader(StorageReader):
    """The storage_reader of dcp.load(). Each rank opens only the files, and reads only the chunks, that it needs."""

    def __init__(self, path: Path, *, verify: bool = True, threads: int = 0) -> None:
        self.checkpoint_id = set_folder(path)
        self._verify = verify
        self._threads = threads
        self._files: list[Any] = []
        self._entries: dict[str, Any] = {}

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Path) -> bool:
        return is_supported(checkpoint_id)

    def reset(self, checkpoint_id: Path | None = None) -> None:
        if checkpoint_id:
            self.checkpoint_id = set_folder(checkpoint_id)

    def read_metadata(self) -> Metadata:  # With no `rank` argument, torch does not try again for each rank.
        self._files, entries = _core.read_set_index(self.checkpoint_id)
        if _core.has_torch_checkpoint(self.checkpoint_id):
            message = f"{self.checkpoint_id} also holds a checkpoint from torch's own writer, which is not read"
            warnings.warn(message, UnreadDataWarning, stacklevel=2)
        described: dict[str, Any] = {}
        paths = {}
        self._entries = {}
        for name, path, dtype, shape, pieces in entries:
            paths[name] = tuple(path or [name])
            self._entries[name] = (dtype, {tuple(piece[2]): piece for piece in pieces})
            if not dtype:
                described[name] = BytesStorageMetadata()
                continue
            if dtype not in _torch.DTYPES:
                raise unsupported(name, f"this version of torch has no {dtype} dtype")
            chunks = [ChunkStorageMetadata(torch.Size(start), torch.Size(size)) for _, _, start, size in pieces]
            described[name] = TensorStorageMetadata(TensorProperties(_torch.DTYPES[dtype]), torch.Size(shape), chunks)
        return Metadata(described, planner_data=paths, storage_meta=StorageMeta(checkpoint_id=self.checkpoint_id))

    def set_up_storage_reader(self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        pass

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return plan

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        return plans

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Any:
        wanted: dict[int, list[tuple[ReadItem, str, Any]]] = {}
        for item in plan.items:
            dtype, pieces = self._entries[item.storage_index.fqn]
            piece = pieces[tuple(item.storage_index.offset or ())]
            wanted.setdefault(piece[0], []).append((item, dtype, piece))
        for number, items in wanted.items():
            file = _core.open_rank_file(self.checkpoint_id, self._files[number], self._verify)
            self._read_tensors(file, [each for each in items if each[0].type != LoadItemType.BYTE_IO], planner)
            self._read_values(file, [item for item, _, _ in items if item.type == LoadItemType.BYTE_IO], planner)
        return completed(None)

    def _read_tensors(self, file: _core.Checkpoint, items: list[Any], planner: LoadPlanner) -> None:
        direct: dict[object, tuple[_core.Tensor, Destination]] = {}
        can_wait = _hands_out_own_tensors(planner)
        for item, dtype, piece in items:
            box = tuple(slice(at, at + size) for at, size in zip(item.storage_offsets, item.lengths, strict=True))
            source = sliced(_core.piece_in(file, dtype, piece), box)
            target = planner.resolve_tensor(item).detach()
            if list(target.shape) != source.shape:
                raise InvalidArgumentError(
                    f"tensor {item.dest_index.fqn!r}: a piece of {source.shape} does not fit {list(target.shape)}"
                )
            if can_wait and (destination := _find_direct(target, dtype)):
                # Of tied targets the last wins, as it does with copy_().
                direct[target.device, target.data_ptr(), target.nbytes] = source, destination
                continue
            target.copy_(read_tensors(file, [source.plain()], "torch", self._threads)[0])
            planner.commit_tensor(item, target)
        fill(list(direct.values()), self._threads)

    def _read_values(self, file: _core.Checkpoint, items: list[ReadItem], planner: LoadPlanner) -> None:
        stored = {tensor.name: tensor for tensor in file.tensors()} if items else {}
        for item in items:
            node = _core.value_in(file, item.storage_index.fqn)
            names = [name for name in tensor_names(node) if name in stored]
            tensors = read_tensors(file, [stored[name] for name in names], None, self._threads)
            decoder = Decoder(dict(zip(names, tensors, strict=True)), file.attributes(), torch_types=True)
            # The planner unpickles what it is given, so it gets a pickle of our own plain data, never a file's.
            data = io.BytesIO()
            torch.save(decoder.value(node, item.storage_index.fqn), data)
            data.seek(0)
            planner.load_bytes(item, data)
