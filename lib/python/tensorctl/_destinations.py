"""Tensors that exist already, as places to read values into."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core, _numpy
from ._errors import InvalidArgumentError

Place = tuple[int, tuple[int, int] | None]


def _walk(state: object, name: str) -> Iterator[tuple[str, Any]]:
    torch = sys.modules.get("torch")
    if isinstance(state, np.ndarray) or (torch and isinstance(state, torch.Tensor)):
        yield name, state
    elif torch and isinstance(state, torch.nn.Module):
        yield from _walk(state.state_dict(), name)
    elif isinstance(state, Mapping | list | tuple):
        for key, item in state.items() if isinstance(state, Mapping) else enumerate(state):
            yield from _walk(item, f"{name}.{key}" if name else str(key))


def named_tensors(state: object) -> dict[str, Any]:
    """The tensors of a module, or of nested dicts and lists, under the names that save() would give them."""
    found: dict[str, Any] = {}
    for name, tensor in _walk(state, ""):
        if name in found:
            raise InvalidArgumentError(f"two of the tensors to read into are both called {name!r}")
        found[name] = tensor
    if not found:
        raise InvalidArgumentError("there is no tensor to read into; give a module or a dict of tensors")
    return found


@dataclass(frozen=True)
class Destination:
    tensor: Any
    dtype: str
    shape: tuple[int, ...]
    # True if row-major values can be written straight into its memory.
    is_direct: bool

    @staticmethod
    def of(name: str, tensor: Any) -> "Destination":
        try:
            return _of_array(tensor) if isinstance(tensor, np.ndarray) else _of_torch(tensor)
        except TypeError as error:
            raise InvalidArgumentError(f"cannot read into {name!r}: {error}") from None

    @property
    def identity(self) -> object:
        """Equal for tied tensors."""
        if isinstance(self.tensor, np.ndarray):
            return self.tensor.ctypes.data, self.tensor.strides, self.dtype, self.shape
        address = self.tensor.data_ptr() or (id(self.tensor) if self.tensor.numel() else 0)
        return self.tensor.device, address, self.tensor.stride(), self.dtype, self.shape


def _of_array(array: Any) -> Destination:
    if array.dtype not in _numpy.DTYPE_NAMES or not array.flags.writeable:
        raise TypeError(f"it is not a writable array of numbers, but of {array.dtype}")
    return Destination(array, _numpy.DTYPE_NAMES[array.dtype], array.shape, array.flags.c_contiguous)


def _of_torch(tensor: Any) -> Destination:
    import torch

    from . import _cuda, _torch

    _torch.check_storable(tensor)
    if tensor.layout != torch.strided or tensor.is_quantized:
        raise TypeError("it is sparse or quantized")
    dtype, shape = _torch.DTYPE_NAMES[tensor.dtype], tuple(tensor.shape)
    if dtype == "f4_e2m1" and shape:
        shape = (*shape[:-1], shape[-1] * 2)
    is_reachable = _torch.is_on_host(tensor) or _cuda.is_on_gpu(tensor)
    if is_reachable and tensor.numel() and _torch.byte_range(tensor)[1] > tensor.untyped_storage().nbytes():
        raise TypeError("its storage has been freed or shrunk")
    is_direct = is_reachable and tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
    return Destination(tensor.detach(), dtype, shape, is_direct)


def places_of(destinations: Sequence[Destination]) -> list[Place]:
    """For direct destinations, with the streams that are current now. Autograd learns that they change."""
    places: list[Place] = []
    queues: dict[object, tuple[int, int]] = {}
    for tensor in (destination.tensor for destination in destinations):
        if isinstance(tensor, np.ndarray):
            places.append((tensor.ctypes.data, None))
            continue
        import torch

        from . import _cuda

        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)
        is_on_gpu = _cuda.is_on_gpu(tensor)
        if is_on_gpu and tensor.device not in queues:
            queues[tensor.device] = _cuda.queue_of(tensor.device)
        places.append((tensor.data_ptr(), queues[tensor.device] if is_on_gpu else None))
    return places


def _fill_through_host(source: _core.Tensor, target: Any, threads: int) -> None:
    if isinstance(target, np.ndarray):
        array = np.empty(target.shape, target.dtype)
        _core.read_into([source], [(array.ctypes.data, None)], threads)
        target[...] = array
        return
    import torch

    values = torch.empty(target.shape, dtype=target.dtype, device="cpu")
    _core.read_into([source], [(values.data_ptr(), None)], threads)
    with torch.inference_mode(target.is_inference()):
        target.copy_(values)


def fill(pairs: Sequence[tuple[_core.Tensor, Destination]], threads: int) -> None:
    """Each source has the dtype and the shape of its destination."""
    direct = [(source, destination) for source, destination in pairs if destination.is_direct]
    # Read together, so that small tensors keep all cores busy too.
    _core.read_into([source for source, _ in direct], places_of([each for _, each in direct]), threads)
    for source, destination in pairs:
        if not destination.is_direct:
            _fill_through_host(source, destination.tensor, threads)
