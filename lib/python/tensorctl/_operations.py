"""The commands as functions. Their arguments are the command's flags."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

from . import _core
from ._decoder import Decoder
from ._options import Compression, Path, Patterns, dtype_name, input_options, path_text, save_options, strings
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
    moved_base: Path | None = None,
    threads: int = 0,
) -> InspectResult:
    """Describes a checkpoint in any format. No weights are read without `hash` or `stats`."""
    options = input_options(select, include, exclude, rename, moved_base)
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
    keep_precision: Patterns = (),
    base: Path | None = None,
    shard_size: int | None = None,
    set: Mapping[str, str] | None = None,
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
    moved_base: Path | None = None,
    threads: int = 0,
) -> ConvertResult:
    """Writes a checkpoint in another format, in bounded memory. What the target cannot hold is listed in `losses`."""
    options = input_options(select, include, exclude, rename, moved_base) | save_options(
        compress=compress,
        store_as=store_as,
        keep_precision=keep_precision,
        base=base,
        overwrite=overwrite,
        sync=sync,
        threads=threads,
    )
    options |= {"to": to or "", "cast": dtype_name(cast), "shard_size": shard_size, "set": list((set or {}).items())}
    options |= {"strict": strict, "allow": strings(allow), "check": check, "dry_run": dry_run}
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
    moved_base: Path | None = None,
    threads: int = 0,
) -> DiffResult:
    """Compares two checkpoints: bit for bit, or with a tolerance by value and across dtypes."""
    options = input_options(select, include, exclude, rename, moved_base)
    options |= {"atol": atol, "rtol": rtol, "match": match, "allow": strings(allow), "metadata": metadata}
    return _core.diff(path_text(a), path_text(b), options | {"threads": threads})


def verify(
    path: Path,
    *,
    finite: bool = False,
    against: Path | None = None,
    select: str | None = None,
    include: Patterns = (),
    exclude: Patterns = (),
    rename: Mapping[str, str] | None = None,
    moved_base: Path | None = None,
    threads: int = 0,
) -> VerifyResult:
    """Checks the structure and every checksum. What is wrong with the file is returned, not raised."""
    options = input_options(select, include, exclude, rename, moved_base)
    options |= {"finite": finite, "against": path_text(against), "threads": threads}
    return _core.verify(path_text(path), options)
