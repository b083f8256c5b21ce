"""Follower: keeps weights that are in memory up to date with a run."""

import threading
from dataclasses import dataclass

import numpy as np

from . import _core, _numpy
from ._destinations import Destination, named_tensors, places_of
from ._errors import InvalidArgumentError
from ._options import Path, path_text
from ._reading import check_arguments


@dataclass(frozen=True)
class FollowResult:
    """The weights that differ from the step, and how much of the step's base was found in memory, or had to be read."""

    changed: list[str]
    base_bytes_held: int
    base_bytes_read: int


def _borrow(name: str, destination: Destination) -> _core.Tensor:
    if not destination.is_direct:
        raise InvalidArgumentError(f"cannot follow {name!r}: it is not contiguous memory of the host or an NVIDIA GPU")
    if isinstance(destination.tensor, np.ndarray):
        return _numpy.from_array(destination.tensor)
    from . import _cuda, _torch

    tensor = destination.tensor
    return _cuda.borrow([[tensor]], None)[0][0] if _cuda.is_on_gpu(tensor) else _torch.from_host(tensor)


class Follower:
    """Brings the tensors of a module or a state dict to another step in place, by reading only that step's deltas.

    A delta is applied only to values with the checksum that it names. Where the weights do not have them, the step's
    base is read after all. `select` is the key under which the checkpoints have the weights, such as "model".
    """

    def __init__(self, weights: object, *, select: str | None = None, threads: int = 0) -> None:
        check_arguments(None, threads)
        self._destinations: list[Destination] = []
        borrowed: dict[object, _core.Tensor] = {}
        tensors = []
        for name, weight in named_tensors(weights).items():
            destination = Destination.of(name, weight)
            if destination.identity not in borrowed:
                borrowed[destination.identity] = _borrow(name, destination)
            held = borrowed[destination.identity]
            tensors.append(held.view(held.shape, held.strides, held.byte_offset))
            tensors[-1].name = name
            self._destinations.append(destination)
        self._weights = weights
        self._identities = [each.identity for each in self._destinations]
        self._follower = _core.Follower(tensors, f"{select}." if select else "", threads)
        self._turn = threading.Lock()

    def update(self, path: Path) -> FollowResult:
        """Changes nothing unless all that it needs of the checkpoint has been read and verified."""
        with self._turn:
            self._wait_for_gpus()
            return FollowResult(*self._follower.update(path_text(path), places_of(self._destinations)))

    def prepare(self, path: Path) -> FollowResult:
        """The slow half of update(). It changes nothing, so another thread may go on using the weights."""
        with self._turn:
            self._wait_for_gpus()
            return FollowResult(*self._follower.prepare(path_text(path)))

    def apply(self) -> None:
        """The quick half. It raises, and changes nothing, if the weights have changed since prepare()."""
        with self._turn:
            self._wait_for_gpus()
            self._follower.apply(places_of(self._destinations))

    def _wait_for_gpus(self) -> None:
        now = [Destination.of(name, weight).identity for name, weight in named_tensors(self._weights).items()]
        if now != self._identities:
            raise InvalidArgumentError("a weight has been moved, cast or replaced since; make a new Follower")
        tensors = {
            each.tensor.device: each.tensor for each in self._destinations if not isinstance(each.tensor, np.ndarray)
        }
        for device, tensor in tensors.items():
            from . import _cuda

            if _cuda.is_on_gpu(tensor):
                _core.synchronize(_cuda.queue_of(device))
