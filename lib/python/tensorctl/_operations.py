"""The commands as functions. Their arguments are the command's flags."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _core
from ._options import (
    Compression,
    Limits,
    Path,
    Patterns,
    dtype_name,
    kinds,
    load_options,
    path_text,
    save_options,
    selection,
)
from ._results import ConvertResult, DiffResult, InspectResult, ShowResult, VerifyResult


def inspect(
    path: Path,
    *,
    hash: bool = False,
    stats: bool = False,
    select: str | None = None,
    include: Patterns = (),
    exclude: Patterns = (),
    rename: Mapping[str, str] | None = None,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
    threads: int = 0,
) -> InspectResult:
    """Describes a checkpoint in any format. No weights are read without `hash` or `stats`."""
    options = selection(select, include, exclude, rename) | load_options(weights_file, moved_base, limits)
    return _core.inspect(path_text(path), options | {"hash": hash, "stats": stats, "threads": threads})


def show(
    path: Path,
    tensor: str,
    slice: str = "",
    *,
    select: str | None = None,
    rename: Mapping[str, str] | None = None,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
) -> ShowResult:
    """Reads a tensor of any dtype, or a slice of it such as "0:4,:8", as plain Python values."""
    options = selection(select, (), (), rename) | load_options(weights_file, moved_base, limits)
    return _core.show(path_text(path), tensor, options | {"slice": slice})


def convert(
    source: Path,
    target: Path,
    *,
    to: str | None = None,
    compress: Compression = None,
    store_as: object = None,
    cast: object = None,
    rounding: Literal["nearest-even", "toward-zero"] = "nearest-even",
    keep_precision: Patterns = (),
    base: Path | None = None,
    shard_size: int | None = None,
    set: Mapping[str, str | float | bool] | None = None,
    strict: bool = False,
    allow: Patterns = (),
    check: bool = False,
    salvage: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    sync: bool = True,
    select: str | None = None,
    include: Patterns = (),
    exclude: Patterns = (),
    rename: Mapping[str, str] | None = None,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
    threads: int = 0,
) -> ConvertResult:
    """Writes a checkpoint in another format, in bounded memory. What the target cannot hold is listed in `losses`."""
    return _core.convert(path_text(source), path_text(target), _writing_options(locals()))


def average(
    sources: Iterable[Path],
    target: Path,
    *,
    weights: Iterable[float] = (),
    to: str | None = None,
    compress: Compression = None,
    store_as: object = None,
    cast: object = None,
    rounding: Literal["nearest-even", "toward-zero"] = "nearest-even",
    keep_precision: Patterns = (),
    base: Path | None = None,
    shard_size: int | None = None,
    set: Mapping[str, str | float | bool] | None = None,
    strict: bool = False,
    allow: Patterns = (),
    check: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
    sync: bool = True,
    select: str | None = None,
    include: Patterns = (),
    exclude: Patterns = (),
    rename: Mapping[str, str] | None = None,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
    threads: int = 0,
) -> ConvertResult:
    """Writes the mean of checkpoints, in bounded memory. `weights` are divided by their sum."""
    if isinstance(sources, str | bytes):
        raise TypeError("sources is a list of paths")
    options = _writing_options(locals()) | {"weights": [float(weight) for weight in weights]}
    return _core.average([path_text(source) for source in sources], path_text(target), options)


def _writing_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """From the keyword arguments that `convert` and `average` share."""

    def pick(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names}

    options = selection(**pick("select", "include", "exclude", "rename"))
    options |= load_options(**pick("weights_file", "moved_base", "limits"))
    options |= save_options(**pick("compress", "store_as", "keep_precision", "base", "overwrite", "sync", "threads"))
    options |= pick("rounding", "shard_size", "strict", "check", "dry_run")
    options |= {"to": given["to"] or "", "cast": dtype_name(given["cast"]), "allow": kinds(given["allow"])}
    settings = [(key, str(value)) for key, value in (given["set"] or {}).items()]
    return options | {"set": settings, "salvage": given.get("salvage", False)}


def diff(
    a: Path,
    b: Path,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    match: Literal["name", "content"] = "name",
    allow: Patterns = (),
    metadata: bool = False,
    select: str | None = None,
    include: Patterns = (),
    exclude: Patterns = (),
    rename: Mapping[str, str] | None = None,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
    threads: int = 0,
) -> DiffResult:
    """Compares two checkpoints: bit for bit, or with a tolerance by value and across dtypes."""
    options = selection(select, include, exclude, rename) | load_options(weights_file, moved_base, limits)
    options |= {"atol": atol, "rtol": rtol, "match": match, "allow": kinds(allow), "metadata": metadata}
    return _core.diff(path_text(a), path_text(b), options | {"threads": threads})


def verify(
    path: Path,
    *,
    finite: bool = False,
    against: Path | None = None,
    allow: Patterns = (),
    select: str | None = None,
    include: Patterns = (),
    exclude: Patterns = (),
    rename: Mapping[str, str] | None = None,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
    threads: int = 0,
) -> VerifyResult:
    """Checks the structure and every checksum. What is wrong with the file is returned, not raised."""
    options = selection(select, include, exclude, rename) | load_options(weights_file, moved_base, limits)
    options |= {"finite": finite, "against": path_text(against), "allow": kinds(allow), "threads": threads}
    return _core.verify(path_text(path), options)
