"""Loads tensors into fresh memory of a torch device, keeping their strides and ties."""

from collections.abc import Sequence
from typing import Any

import torch

from . import _core, _names, _torch
from ._destinations import Destination, fill
from ._errors import InvalidArgumentError, NotFoundError, UnsupportedError
from ._reading import Framework, read_tensors, readable


def resolve_device(given: object) -> Any:
    """None for the host."""
    try:
        device = torch.device("cuda", given) if isinstance(given, int) else torch.device(str(given))
    except RuntimeError as error:
        raise InvalidArgumentError(f"{given!r} is not a device: {error}") from None
    if device.type == "cpu":
        return None
    if device.type != "cuda":
        try:
            torch.empty(1, device=device)
        except (RuntimeError, AssertionError, ImportError) as error:
            reason = str(error).partition(". ")[0]
            raise UnsupportedError(f"cannot load to {device}: torch cannot use it here ({reason})") from None
        return device
    if not torch.backends.cuda.is_built():
        raise UnsupportedError(f"cannot load to {device}: this build of torch has no CUDA")
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise NotFoundError(f"cannot load to {device}: torch sees {count} GPUs (is a driver installed?)")
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


def _read_storages(blocks: list[_core.Tensor], device: Any, threads: int) -> list[Any]:
    memory: list[Any] = []
    try:
        memory.extend(torch.empty(block.shape, dtype=torch.uint8, device=device) for block in blocks)
        if device.type != "meta":
            fill(
                [(block, Destination.of(block.name, each)) for block, each in zip(blocks, memory, strict=True)], threads
            )
        return [each.untyped_storage() for each in memory]
    except BaseException:
        # The traceback keeps this frame, and would keep the device full.
        for each in memory:
            each.set_()
        _core.release_pinned_memory()
        raise


def read_to_device(
    checkpoint: _core.Checkpoint, tensors: Sequence[_core.Tensor], framework: Framework, device: Any, threads: int
) -> list[Any]:
    """As read_tensors(). Strings, and the NumPy arrays of a saved object, stay on the host, as with torch.load()."""

    def stays(tensor: _core.Tensor) -> bool:
        is_array = tensor.role == _names.NUMPY_ARRAY and checkpoint.format in ("tckpt", "tcset", "pytorch")
        return tensor.dtype == "string" or (is_array and framework is None)

    tensors = [readable(tensor) for tensor in tensors]
    parts = {
        index: _torch.parts_of(tensor)[0]
        for index, tensor in enumerate(tensors)
        if not (stays(tensor) or tensor.sparse or tensor.quantization)
    }
    filled = [index for index, part in parts.items() if 0 not in part.shape]
    blocks, places = _core.viewed_blocks([parts[index] for index in filled])
    storages = _read_storages(blocks, device, threads)
    place_of = {index: (storages[block], offset) for index, (block, offset) in zip(filled, places, strict=True)}
    results = []
    for index, tensor in enumerate(tensors):
        if index in parts:
            storage, offset = place_of.get(index, (None, 0))
            results.append(_torch.build(tensor, [_torch.view(parts[index], storage, offset, device)]))
        elif stays(tensor):
            results += read_tensors(checkpoint, [tensor], framework, threads)
        else:
            results.append(read_tensors(checkpoint, [tensor], "torch", threads)[0].to(device))
    return results
