"""Builds Python values from a metadata tree. Only the types that are listed here are ever made."""

import collections
import contextlib
import decimal
import functools
import importlib.util
import io
import pathlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core, _known_objects, _names, _numpy


@dataclass
class Object:
    """An instance of a class that a file names, as data. The class is never imported or called."""

    class_name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None


def _numpy_scalar(dtype: Any, value: Any) -> Any:
    if not isinstance(value, int | float | tuple):
        return value
    return dtype.type(complex(*value) if isinstance(value, tuple) else value)


def _numpy_dtype(text: str) -> Any:
    return np.dtype(text) if isinstance(text, str) and len(text) <= 4 else text


def _only(kind: type, make: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: make(value) if type(value) is kind else value


_EXACT_TYPES: dict[str, Callable[[Any], Any]] = {
    "collections.OrderedDict": _only(dict, collections.OrderedDict),
    "collections.Counter": _only(dict, collections.Counter),
    "builtins.set": _only(list, set),
    "builtins.frozenset": _only(list, frozenset),
    "builtins.bytearray": _only(bytes, bytearray),
    "builtins.complex": _only(tuple, lambda parts: complex(*parts)),
    "_io.BytesIO": _only(bytes, io.BytesIO),
    "pathlib.PosixPath": pathlib.PosixPath,
    "pathlib.PurePosixPath": pathlib.PurePosixPath,
    "pathlib.PureWindowsPath": pathlib.PureWindowsPath,
    "numpy.dtype": _numpy_dtype,
    "numpy.string": _only(str, np.str_),
    **{f"numpy.{name}": functools.partial(_numpy_scalar, dtype) for name, dtype in _numpy.DTYPES.items()},
}


@functools.cache
def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


def _torch_value(exact_type: str, value: Any) -> Any:
    import torch

    if exact_type == "torch.Size":
        return torch.Size(value)
    if exact_type == "torch.device":
        return torch.device(value)
    # vars(), because getattr() would import some of torch's submodules.
    found = vars(torch).get(value.removeprefix("torch.")) if str(value).startswith("torch.") else None
    return found if isinstance(found, torch.dtype | torch.qscheme) else value


def is_kind(node: Any, kind: str) -> bool:
    return type(node) is tuple and node[0] == kind


def _exact_type_of(node: Any) -> str:
    return node[1] if type(node) is tuple else ""


def tensor_names(node: Any) -> Iterator[str]:
    pending = [node]
    while pending:
        node = pending.pop()
        if type(node) is not tuple:
            continue
        kind, _, content = node
        if kind == "tensor":
            yield content
        elif kind in ("list", "tuple"):
            pending += content
        elif kind == "map":
            pending += (part for entry in content for part in entry)
        elif kind == "object":
            pending += (*content[1], content[2])


def split_attached(tree: Any) -> tuple[Any, Any]:
    """The saved object's tree, and that of the metadata that was saved with it, or None."""
    attached = (
        [entry for entry in tree[2] if _exact_type_of(entry[0]) == _names.ATTACHED] if is_kind(tree, "map") else []
    )
    if not attached:
        return tree, None
    own = [entry for entry in tree[2] if _exact_type_of(entry[0]) != _names.ATTACHED]
    is_wrapped = len(own) == 1 and _exact_type_of(own[0][0]) == _names.ROOT
    return own[0][1] if is_wrapped else ("map", tree[1], own), ("map", "", attached)


class Decoder:
    def __init__(
        self, tensors: Mapping[str, Any] | None = None, attributes: Any = None, *, torch_types: bool = False
    ) -> None:
        self._tensors = tensors or {}
        self._torch_types = torch_types
        self._attributes = {} if attributes is None else Decoder(torch_types=torch_types).value(attributes)

    def settings(self, tree: Any) -> Any:
        return {} if tree is None else self.value(tree)

    def value(self, node: Any, name: str | None = None) -> Any:
        """`name` is the path joined by dots, or None at the root."""
        if type(node) is not tuple:
            return node
        kind, exact_type, content = node
        prefix = "" if name is None else f"{name}."
        result: Any = content
        if kind == "tensor":
            return self._tensors.get(content)
        if kind == "integer":
            result = int(decimal.Decimal(content))
        elif kind == "map":
            result = {}
            for key_node, item in content:
                step = key_node if type(key_node) is str else _core.key_text(key_node)
                key, value = self.value(key_node, prefix), self.value(item, prefix + step)
                try:
                    result[key] = value
                except TypeError:
                    result[step] = value
        elif kind != "scalar":
            items = []
            for index, item in enumerate(content[1] if kind == "object" else content):
                items.append(self.value(item, f"{prefix}{index}"))
            if kind == "object":
                result = Object(content[0], tuple(items), self.value(content[2], name))
                return self._as_known(exact_type, result) if exact_type else result
            result = items if kind == "list" else tuple(items)
        return self._as_exact(exact_type, result, name) if exact_type else result

    @staticmethod
    def _as_known(exact_type: str, plain: Object) -> object:
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            made = _known_objects.put_together(exact_type, plain.class_name, plain.arguments, plain.state)
            return plain if made is None else made
        return plain

    def _as_exact(self, exact_type: str, value: Any, name: str | None) -> Any:
        # Data that does not fit the type that the file claims for it stays plain.
        with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
            if exact_type in _EXACT_TYPES:
                value = _EXACT_TYPES[exact_type](value)
            elif self._torch_types and exact_type in ("torch.Size", "torch.device", _names.GLOBAL) and has_torch():
                value = _torch_value(exact_type, value)
        if type(value) is collections.OrderedDict and isinstance(found := self._attributes.get(name or ""), dict):
            vars(value).update({key: item for key, item in found.items() if not hasattr(value, str(key))})
        return value
