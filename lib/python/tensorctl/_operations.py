"""The commands as functions. Their arguments are the command's flags."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

from . import _core
from ._decoder import Decoder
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
from ._results import ConvertResult, DiffResult, InspectResult, VerifyResult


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
    result = _core.inspect(path_text(path), options | {"hash": hash, "stats": stats, "threads": threads})
    return dataclasses.replace(result, metadata=Decoder().settings(result.metadata))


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
    options = selection(select, include, exclude, rename) | load_options(weights_file, moved_base, limits)
    options |= save_options(
        compress=compress,
        store_as=store_as,
        keep_precision=keep_precision,
        base=base,
        overwrite=overwrite,
        sync=sync,
        threads=threads,
    )
    options |= {"to": to or "", "cast": dtype_name(cast), "rounding": rounding, "shard_size": shard_size}
    options |= {"set": [(key, str(value)) for key, value in (set or {}).items()], "salvage": salvage}
    options |= {"strict": strict, "allow": kinds(allow), "check": check, "dry_run": dry_run}
    return _core.convert(path_text(source), path_text(target), options)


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
