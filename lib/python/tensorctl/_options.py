"""Brings arguments into the form that the extension takes."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _core
from ._errors import InvalidArgumentError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Compression = Literal["none", "fast", "max"] | bool | None
Patterns = str | Iterable[str]

_LONG_NAMES = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}


def path_text(path: Path | None) -> str:
    text = "" if path is None else os.fsencode(path).decode("utf-8", "surrogateescape")
    if "\0" in text:
        raise InvalidArgumentError(f"the path {text!r} has a null byte")
    return text


def anchored(path: Path) -> str:
    """For work that may run after the working directory has changed."""
    return path_text(os.path.join(os.getcwd(), os.fsdecode(path)))


def strings(given: Patterns) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def dtype_name(dtype: object) -> str | None:
    """Takes our names, and the float dtypes of torch and NumPy."""
    if dtype is None:
        return None
    name = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    return _LONG_NAMES.get(name, name)


def save_options(
    *,
    compress: Compression,
    store_as: object,
    keep_precision: Patterns,
    sync: bool,
    threads: int,
    base: Path | None = None,
    overwrite: bool = True,
) -> dict[str, Any]:
    options = {
        "compress": "fast" if compress is True else compress or "none",
        "store_as": dtype_name(store_as),
        "keep_precision": strings(keep_precision),
        "base": path_text(base),
        "overwrite": overwrite,
        "sync": sync,
        "threads": threads,
    }
    _core.check_save_options(options)
    return options


def input_options(
    select: str | None, include: Patterns, exclude: Patterns, rename: Mapping[str, str] | None, moved_base: Path | None
) -> dict[str, Any]:
    return {
        "select": select or "",
        "include": strings(include),
        "exclude": strings(exclude),
        "rename": list((rename or {}).items()),
        "moved_base": path_text(moved_base),
    }
