"""Turns the library's lazy tensors into those of a framework."""

import operator
from collections.abc import Sequence
from types import ModuleType
from typing import Any, Literal

from . import _core, _names, _numpy
from ._decoder import has_torch
from ._errors import InvalidArgumentError

Framework = Literal["torch", "numpy"] | None

WIDE_FLOATS = ("f64", "f32", "f16", "bf16")
_TORCH_FORMATS = ("tckpt", "tcset", "pytorch", "safetensors")


def check_arguments(framework: object, threads: int) -> None:
    if threads < 0:
        raise InvalidArgumentError(f"threads is a count, or 0 for all cores, not {threads}")
    if framework not in (None, "torch", "numpy"):
        raise InvalidArgumentError(f"framework is 'torch', 'numpy' or None, not {framework!r}")


def _module_for(tensor: _core.Tensor, framework: Framework, file_format: str) -> ModuleType:
    if framework == "numpy" or tensor.dtype == "string":
        return _numpy
    if framework is None and (
        tensor.role == _names.NUMPY_ARRAY or file_format not in _TORCH_FORMATS or not has_torch()
    ):
        return _numpy
    from . import _torch

    return _torch if framework or _torch.can_hold(tensor) else _numpy


def readable(tensor: _core.Tensor) -> _core.Tensor:
    """No framework has GGUF's block types."""
    return tensor.decoded() if tensor.is_block_type else tensor


def find_device(device: object, framework: Framework) -> Any:
    """A torch.device, or None for the host."""
    if device is None or device == "cpu":
        return None
    if framework == "numpy":
        raise InvalidArgumentError(f"NumPy arrays cannot be on the device {device}")
    from . import _devices

    return _devices.resolve_device(device)


def with_float_dtype(tensors: list[_core.Tensor], dtype: str | None) -> list[_core.Tensor]:
    """Narrower floats are codes that belong with their scales, and stay."""
    if dtype is None:
        return tensors
    if dtype not in WIDE_FLOATS:
        raise InvalidArgumentError(f"dtype is one of {', '.join(WIDE_FLOATS)}, not {dtype!r}")
    chosen = [
        index
        for index, tensor in enumerate(tensors)
        if (tensor.dtype in WIDE_FLOATS or tensor.is_block_type) and tensor.dtype != dtype and not tensor.sparse
    ]
    cast = dict(zip(chosen, _core.cast_all([tensors[index] for index in chosen], dtype), strict=True))
    return [cast.get(index, tensor) for index, tensor in enumerate(tensors)]


def read_tensors(
    checkpoint: _core.Checkpoint,
    tensors: Sequence[_core.Tensor],
    framework: Framework,
    threads: int,
    *,
    is_last_use: bool = False,
    confirms_reads: bool = True,
    device: Any = None,
) -> list[Any]:
    """Tensors that share a storage in the file share memory in the result. `device` is from find_device()."""
    if device is not None:
        from . import _devices

        return _devices.read_to_device(checkpoint, tensors, framework, device, threads)
    file_format = checkpoint.format
    tensors = [readable(tensor) for tensor in tensors]
    modules = [_module_for(tensor, framework, file_format) for tensor in tensors]
    parts = [module.parts_of(tensor) for module, tensor in zip(modules, tensors, strict=True)]
    filled = [part for group in parts for part in group if 0 not in part.shape]
    blocks, places = _core.materialize(checkpoint, filled, is_last_use, confirms_reads, threads)
    place_of = {id(part): place for part, place in zip(filled, places, strict=True)}
    torch_storages: dict[int, Any] = {}

    def view(module: ModuleType, part: _core.Tensor) -> Any:
        if id(part) not in place_of:
            return module.view(part, None, 0)
        block, offset = place_of[id(part)]
        if module is _numpy:
            return _numpy.view(part, blocks[block], offset)
        if block not in torch_storages:
            torch_storages[block] = module.storage_of(blocks[block])
        return module.view(part, torch_storages[block], offset)

    results = []
    for module, tensor, group in zip(modules, tensors, parts, strict=True):
        views = [view(module, part) for part in group]
        if module is not _numpy:
            results.append(module.build(tensor, views))
        else:
            results.append(views[0] if views else _numpy.build_strings(tensor, file_format in ("npy", "npz")))
    return results


def sliced(tensor: _core.Tensor, index: object) -> _core.Tensor:
    """NumPy's basic indexing, as a view of a dense tensor whose elements are whole bytes."""
    items = list(index) if isinstance(index, tuple) else [index]
    named = sum(item is not None and item is not ... for item in items)
    rests = [position for position, item in enumerate(items) if item is ...]
    if named > len(tensor.shape) or len(rests) > 1:
        raise IndexError(f"the index {index!r} does not fit the shape {tuple(tensor.shape)}")
    rest = rests[0] if rests else len(items)
    items[rest : rest + 1] = [slice(None)] * (len(tensor.shape) - named)

    axes = zip(tensor.shape, tensor.strides, strict=True)
    shape, strides, first = [], [], 0
    for item in items:
        size, stride = (1, 0) if item is None else next(axes)
        if item is None or isinstance(item, slice):
            taken = range(size)[item or slice(None)]
            shape.append(len(taken))
            strides.append(stride * taken.step if len(taken) > 1 else stride)
            first += stride * taken.start if taken else 0
        elif isinstance(item, bool) or not hasattr(item, "__index__"):
            raise TypeError(f"only integers, slices, None and ... can index a lazy tensor, not {item!r}")
        elif -size <= (position := operator.index(item)) < size:
            first += stride * (position % size)
        else:
            raise IndexError(f"the index {position} is outside an axis of size {size}")
    return tensor.view(shape, strides, tensor.byte_offset + first * tensor.item_bytes)
