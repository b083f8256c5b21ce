"""Takes a nested Python object apart into a metadata tree and tensors."""

import collections
import contextlib
import decimal
import io
import pathlib
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _core, _known_objects, _names, _numpy
from ._decoder import Object
from ._errors import InvalidArgumentError, UnstorableError
from ._options import Staging

Steps = tuple[object, ...]

_DEEPEST = 190
_MAPS = (dict, collections.OrderedDict, collections.Counter, collections.defaultdict)
_SEQUENCES: dict[type, str] = {list: "list", set: "list", frozenset: "list", tuple: "tuple"}


def _type_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _exact_type(kind: type) -> str:
    return "" if kind in (dict, list, tuple) else _type_name(kind)


def _unstorable(steps: Steps, reason: object) -> UnstorableError:
    place = "".join(f"[{step!r}]" for step in steps)
    error = UnstorableError(f"cannot store obj{place}: {reason}")
    error.path = steps
    return error


@contextlib.contextmanager
def _blaming(steps: Steps) -> Iterator[None]:
    try:
        yield
    except UnstorableError:
        raise
    except (TypeError, ValueError, BufferError) as error:
        raise _unstorable(steps, error) from error


def _number(value: int) -> Any:
    # Unlike str(), Decimal has no limit on the digits.
    return value if -(2**63) <= value < 2**63 else ("integer", "", str(decimal.Decimal(value)))


def _text(value: str) -> str:
    if not value.isascii() and value.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape") != value:
        raise ValueError("its surrogates would be read back as other characters")
    return value


def _typed(node: Any, exact_type: str) -> Any:
    return (node[0], exact_type, node[2]) if isinstance(node, tuple) else ("scalar", exact_type, node)


def _plain_leaf(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, float, bytes):
        return value
    if kind is int:
        return _number(value)
    if kind is str:
        return _text(value)
    if kind is complex:
        return ("tuple", "builtins.complex", [value.real, value.imag])
    if kind in (bytearray, io.BytesIO):
        return _typed(bytes(value) if kind is bytearray else value.getvalue(), _type_name(kind))
    if isinstance(value, pathlib.PurePath) and kind.__module__.startswith("pathlib"):
        return _typed(_text(str(value)), f"pathlib.{kind.__name__}")
    if kind is np.str_:
        return _typed(_text(str(value)), "numpy.string")
    if isinstance(value, np.generic) and value.dtype in _numpy.DTYPE_NAMES:
        return _typed(_plain_leaf(value.item()), f"numpy.{_numpy.DTYPE_NAMES[value.dtype]}")
    if isinstance(value, np.dtype) and value.kind in "biufc" and np.dtype(value.str) == value:
        return _typed(value.str, "numpy.dtype")
    if torch := sys.modules.get("torch"):
        if kind is torch.Size:
            return ("tuple", "torch.Size", list(value))
        if kind in (torch.device, torch.dtype, torch.qscheme):
            return _typed(str(value), "torch.device" if kind is torch.device else _names.GLOBAL)
    advice = " (save its state_dict())" if hasattr(value, "state_dict") and not isinstance(value, type) else ""
    raise TypeError(f"a {_type_name(kind)} is not plain data, and nothing is pickled{advice}")


@dataclass
class _DeviceStorage:
    copy: Callable[[list[Any]], list[_core.Tensor]]
    steps: Steps
    tensors: list[Any] = field(default_factory=list)
    finishers: list[Callable[[_core.Tensor], None]] = field(default_factory=list)

    def finished(self, results: list[_core.Tensor]) -> list[_core.Tensor]:
        for tensor, finish in zip(results, self.finishers, strict=True):
            finish(tensor)
        return results


def _copy_dlpack(values: list[Any]) -> list[_core.Tensor]:
    copy = _numpy.from_dlpack(values[0])
    ties = [copy.view(copy.shape, copy.strides, copy.byte_offset) for _ in values[1:]]
    return [copy, *ties]


class Encoder:
    def __init__(self) -> None:
        self._on_host: list[_core.Tensor] = []
        self._on_devices: dict[Hashable, _DeviceStorage] = {}
        self._on_gpus: dict[Hashable, dict[Hashable, _DeviceStorage]] = {}
        self._taken_names: dict[str, int] = {}
        self._open_containers: set[int] = set()
        self._attributes: list[tuple[str, Any]] = []

    def whole(self, value: object, metadata: Mapping[str, object] | None) -> Any:
        """The tree of a file. `metadata` joins the root under marked keys, where every other tool shows it."""
        tree = ("scalar", _names.NONE, None) if value is None else self.node(value, (), None)
        if not metadata:
            return tree
        is_map = isinstance(value, dict)
        entries: Any = tree[2] if is_map else [(("scalar", _names.ROOT, ""), tree)]
        for key, item in metadata.items():
            if type(key) is not str or (isinstance(value, dict) and key in value):
                raise InvalidArgumentError(f"the metadata key {key!r} must be text, and not a key of the object too")
            entries.append((_typed(key, _names.ATTACHED), self._plain_node(item, ("metadata", key))))
        return ("map", tree[1] if is_map else "", entries)

    def attributes(self) -> Any:
        """What is set on the OrderedDicts, such as the module versions of a state dict."""
        return ("map", "", self._attributes) if self._attributes else None

    def batches(self, staging: Staging | None = None) -> Iterator[list[_core.Tensor]]:
        """Hands over the tensors so far: those on the host, then those of each GPU, then each other device's storage.

        The last are copied when their turn comes. Those of a GPU are copied only with `staging`.
        """
        on_host, on_gpus, on_devices = self._on_host, self._on_gpus, self._on_devices
        self._on_host, self._on_gpus, self._on_devices = [], {}, {}
        yield on_host
        for storages in on_gpus.values():
            from . import _cuda

            borrowed = _cuda.borrow([storage.tensors for storage in storages.values()], staging)
            pairs = zip(storages.values(), borrowed, strict=True)
            yield [tensor for storage, tensors in pairs for tensor in storage.finished(tensors)]
        for storage in on_devices.values():
            yield self._copied(storage)

    def node(self, value: Any, steps: Steps, name: str | None) -> Any:
        """`name` is the path joined by dots, or None at the root."""
        kind = type(value)
        if kind in (float, bool) or (kind is str and value.isascii()):
            return value
        with _blaming(steps):
            if kind in _MAPS or kind in _SEQUENCES or kind is Object:
                return self._container(value, steps, name)
            if (known := _known_objects.take_apart(value)) is not None:
                content = self._container(Object(*known), steps, name)[2]
                return ("object", _known_objects.exact_type_of(value), content)
            if hasattr(kind, "__dlpack__") and not isinstance(value, np.generic):
                return ("tensor", "", self.add_tensor(value, steps, _names.LONE_TENSOR if name is None else name))
            return _plain_leaf(value)

    def add_tensor(
        self, value: Any, steps: Steps, name: str, placement: tuple[Iterable[int], Iterable[int]] | None = None
    ) -> str:
        """Returns its name in the file."""
        unique = name
        while unique in self._taken_names:
            self._taken_names[name] += 1
            unique = f"{name}#{self._taken_names[name]}"
        self._taken_names[unique] = 1

        def finish(tensor: _core.Tensor) -> None:
            tensor.name = unique
            if unique != name:
                tensor.original_name = name
            if placement:
                tensor.set_placement(list(placement[0]), list(placement[1]))

        with _blaming(steps):
            found = self._borrow(value, steps)
        if isinstance(found, _DeviceStorage):
            found.tensors.append(value)
            found.finishers.append(finish)
        else:
            finish(found)
            self._on_host.append(found)
        return unique

    def _borrow(self, value: Any, steps: Steps) -> _core.Tensor | _DeviceStorage:
        if isinstance(value, np.ndarray):
            if type(value) not in (np.ndarray, np.memmap):
                raise TypeError(f"a {_type_name(type(value))} is not a plain array")
            return _numpy.from_array(value)
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            from . import _cuda, _torch

            _torch.check_storable(value)
            if _torch.is_on_host(value):
                return _torch.from_host(value)
            is_direct = _cuda.is_on_gpu(value) and _torch.is_plain_view(value)
            if is_direct and value.numel() and _torch.byte_range(value)[1] > value.untyped_storage().nbytes():
                raise TypeError("its storage has been freed or shrunk")
            storages = self._on_gpus.setdefault(value.device, {}) if is_direct else self._on_devices
            return storages.setdefault(_torch.storage_key(value), _DeviceStorage(_torch.from_device, steps))
        if _numpy.is_on_host(value):
            return _numpy.from_dlpack(value)
        return self._on_devices.setdefault(id(value), _DeviceStorage(_copy_dlpack, steps))

    @staticmethod
    def _copied(storage: _DeviceStorage) -> list[_core.Tensor]:
        with _blaming(storage.steps):
            return storage.finished(storage.copy(storage.tensors))

    def _plain_node(self, value: object, steps: Steps) -> Any:
        tensor_count = len(self._taken_names)
        node = self.node(value, steps, "")
        if len(self._taken_names) != tensor_count:
            raise _unstorable(steps, "a key, an attribute or metadata cannot hold a tensor")
        return node

    def _container(self, value: Any, steps: Steps, name: str | None) -> Any:
        if id(value) in self._open_containers:
            raise ValueError("it contains itself")
        if len(self._open_containers) >= _DEEPEST:
            raise ValueError(f"it is nested more than {_DEEPEST} levels deep")
        self._open_containers.add(id(value))
        kind, prefix = type(value), "" if name is None else f"{name}."
        content: Any = []
        if kind in _MAPS:
            for key, item in value.items():
                key_node = self._plain_node(key, (*steps, key))
                step = key if type(key) is str else _core.key_text(key_node)
                content.append((key_node, self.node(item, (*steps, key), prefix + step)))
            if kind is collections.OrderedDict and vars(value):
                self._attributes.append((name or "", self._plain_node(vars(value), (*steps, "__dict__"))))
            node = ("map", _exact_type(kind), content)
        else:
            for index, item in enumerate(value.arguments if kind is Object else value):
                content.append(self.node(item, (*steps, index), f"{prefix}{index}"))
            if kind is Object:
                node = ("object", "", (value.class_name, content, self.node(value.state, steps, name)))
            else:
                node = (_SEQUENCES[kind], _exact_type(kind), content)
        self._open_containers.remove(id(value))
        return node
