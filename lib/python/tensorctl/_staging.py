"""Copies a sharded state, so that it can be saved in the background while training goes on."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from . import _core, _cuda, _torch
from ._background import take_snapshot
from ._encoder import Encoder
from ._options import Staging


def _tensors_in(value: object) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item)


def _local(tensor: Any) -> Any:
    return tensor.detach().to_local() if type(tensor) is DTensor else tensor


def _is_plain(tensor: Any) -> bool:
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and _torch.is_plain_view(tensor) and not tensor.is_meta


def _copy_on_devices(state: Any, tensors: list[Any]) -> Any:
    """None if they have no room for it."""
    try:
        copied = copy.deepcopy(state, {id(tensor): tensor.detach().clone() for tensor in tensors})
    except torch.cuda.OutOfMemoryError:
        return None
    for device in {local.device for local in map(_local, tensors) if _cuda.is_on_gpu(local)}:
        _core.synchronize(_cuda.queue_of(device))
    return copied


def stage(state: Any, staging: Staging, threads: int, memory: _core.SnapshotMemory | None = None) -> Any:
    """The same containers, whose tensors and DTensors lie on a snapshot. None if it holds any other kind of tensor."""
    tensors = list({id(tensor): tensor for tensor in _tensors_in(state)}.values())
    local = [_local(tensor) for tensor in tensors]
    if not all(_is_plain(each) for each in local):
        return None
    if staging == "device" and (copied := _copy_on_devices(state, tensors)) is not None:
        return copied
    encoder = Encoder()
    names = [encoder.add_tensor(each, (index,), str(index)) for index, each in enumerate(local)]
    snapshot = {each.name: each for each in take_snapshot(encoder, threads, memory=memory)}
    copies: dict[int, Any] = {}
    for tensor, name in zip(tensors, names, strict=True):
        part = snapshot[name]
        storage = None if 0 in part.shape else _torch.storage_of(part.storage_as_array())
        values = _torch.view(part, storage, part.byte_offset)
        # from_local() would move it back to the device of the mesh.
        is_sharded = type(tensor) is DTensor
        copies[id(tensor)] = DTensor(values, tensor._spec, requires_grad=False) if is_sharded else values
    return copy.deepcopy(state, copies)
