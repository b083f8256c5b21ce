"""The few classes that training frameworks put into checkpoints, as data. Nothing is imported to bring one back."""

import argparse
import datetime
import enum
import sys
import types
from typing import Any

ENUM = "enum.Enum"
_NAMESPACES: dict[str, type] = {
    "argparse.Namespace": argparse.Namespace,
    "types.SimpleNamespace": types.SimpleNamespace,
}
_TIMEDELTA = "datetime.timedelta"


def _class_name(value: object) -> str:
    return f"{type(value).__module__}.{type(value).__qualname__}"


def take_apart(value: object) -> tuple[str, tuple[Any, ...], Any] | None:
    """The class, arguments and state that a pickle would have, so that a conversion to PyTorch's format keeps it."""
    if isinstance(value, enum.Enum):
        return _class_name(value), (value.value,), None
    if type(value) is datetime.timedelta:
        return _TIMEDELTA, (value.days, value.seconds, value.microseconds), None
    if type(value) in (argparse.Namespace, types.SimpleNamespace):
        return _class_name(value), (), vars(value)
    return None


def exact_type_of(value: object) -> str:
    return ENUM if isinstance(value, enum.Enum) else _class_name(value)


def find_loaded_class(name: str) -> object:
    steps = name.split(".")
    for count in range(len(steps) - 1, 0, -1):
        found: object = sys.modules.get(".".join(steps[:count]))
        # Not getattr() or vars(), with which a lazy module would import more.
        for step in steps[count:]:
            owner = types.ModuleType if issubclass(type(found), types.ModuleType) else type
            found = vars(owner)["__dict__"].__get__(found).get(step) if issubclass(type(found), owner) else None
        if found is not None:
            return found
    return None


def _member_of(kind: object, value: object) -> object:
    if not isinstance(kind, enum.EnumMeta):
        return None
    members: Any = kind.__members__
    for member in members.values():
        if type(member.value) is type(value) and member.value == value:
            return member
    return kind(value) if issubclass(kind, enum.Flag) and type(value) is int else None


def put_together(exact_type: str, class_name: str, arguments: tuple[Any, ...], state: object) -> object:
    """None for what is not one of these, and for an enum whose class the program has not imported."""
    if exact_type == ENUM and len(arguments) == 1:
        return _member_of(find_loaded_class(class_name), arguments[0])
    if exact_type == _TIMEDELTA:
        return datetime.timedelta(*arguments)
    if exact_type in _NAMESPACES and isinstance(state, dict):
        namespace = _NAMESPACES[exact_type]()
        vars(namespace).update(state)
        return namespace
    return None
