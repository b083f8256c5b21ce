"""Brings arguments into the form that the extension takes."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _core
from ._errors import InvalidArgumentError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Compression = Literal["none", "fast", "max"] | bool | None
Staging = Literal["pinned", "device"]
Patterns = str | Iterable[str]
Limits = Mapping[str, int | None] | None
Adapters = Path | Mapping[Any, float] | Iterable[Path | tuple[Path, float]] | None

_OTHER_NAMES = {"bfloat16": "bf16", "half": "f16", "double": "f64", "float8_e4m3fn": "f8_e4m3"}


def path_text(path: Path | None) -> str:
    text = "" if path is None else os.fsencode(path).decode("utf-8", "surrogateescape")
    if "\0" in text:
        raise InvalidArgumentError(f"the path {text!r} has a null byte")
    return text


def anchored(path: Path) -> str:
    """For work that may run after the working directory has changed."""
    text = path_text(path)
    return text if _core.is_url(text) else path_text(os.path.join(os.getcwd(), os.fsdecode(path)))


def strings(given: Patterns) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def kinds(given: Patterns) -> list[str]:
    return [kind.strip() for each in strings(given) for kind in each.split(",")]


def dtype_name(dtype: object) -> str | None:
    """Takes our names, and the float dtypes of torch and NumPy."""
    if dtype is None:
        return None
    name = (dtype.__name__ if isinstance(dtype, type) else str(dtype)).removeprefix("torch.")
    return _OTHER_NAMES.get(name) or re.sub(r"^(float|fp)(?=\d)", "f", name)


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


def check_staging(staging: object) -> None:
    if staging not in ("pinned", "device"):
        raise InvalidArgumentError(f"staging is 'pinned' or 'device', not {staging!r}")


def load_options(weights_file: Path | None, moved_base: Path | None, limits: Limits) -> dict[str, Any]:
    return {"weights_file": path_text(weights_file), "moved_base": path_text(moved_base), "limits": dict(limits or {})}


def adapter_options(given: Adapters) -> dict[str, Any]:
    if isinstance(given, str | bytes | os.PathLike):
        given = [given]
    entries = list(given.items()) if isinstance(given, Mapping) else list(given or ())
    pairs = [entry if isinstance(entry, tuple) else (entry, 1) for entry in entries]
    return {"lora": [path_text(path) for path, _ in pairs], "lora_strengths": [float(each) for _, each in pairs]}


def selection(
    select: str | None, include: Patterns, exclude: Patterns, rename: Mapping[str, str] | None
) -> dict[str, Any]:
    if select == "":
        raise InvalidArgumentError("select needs a path")
    return {
        "select": select or "",
        "include": strings(include),
        "exclude": strings(exclude),
        "rename": list((rename or {}).items()),
    }


def retention(
    keep_last: int | None, keep_every: int | None, keep_best: int | None, metric: str | None, mode: str
) -> dict[str, Any]:
    counts = {"keep_last": keep_last, "keep_every": keep_every, "keep_best": keep_best}
    for name, count in counts.items():
        if count is not None and count < 0:
            raise InvalidArgumentError(f"{name} cannot be {count}")
    return {**counts, "metric": metric or "", "mode": mode}
