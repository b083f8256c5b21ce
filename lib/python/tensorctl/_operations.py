"""The commands as functions. Their arguments are the command's flags."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from . import _core
from ._options import (
    Adapters,
    Compression,
    Limits,
    Path,
    Patterns,
    adapter_options,
    dtype_name,
    kinds,
    load_options,
    path_text,
    retention,
    save_options,
    selection,
    strings,
)
from ._results import ConvertResult, DiffResult, InspectResult, LogResult, PruneResult, ShowResult, VerifyResult


def _loading(
    weights_file: Path | None, moved_base: Path | None, limits: Limits, variant: str | None, dequantize: bool
) -> dict[str, Any]:
    return load_options(weights_file, moved_base, limits) | {"variant": variant or "", "dequantize": dequantize}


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
    variant: str | None = None,
    dequantize: bool = False,
) -> InspectResult:
    """Describes a checkpoint in any format. No weights are read without `hash` or `stats`."""
    options = selection(select, include, exclude, rename) | _loading(
        weights_file, moved_base, limits, variant, dequantize
    )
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
    variant: str | None = None,
    dequantize: bool = False,
) -> ShowResult:
    """Reads a tensor of any dtype, or a slice of it such as "0:4,:8", as plain Python values."""
    options = selection(select, (), (), rename) | _loading(weights_file, moved_base, limits, variant, dequantize)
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
    variant: str | None = None,
    unset: Patterns = (),
    set_config: Mapping[str, object] | None = None,
    like: Path | None = None,
    keep_training_state: bool = False,
    replace_companions: bool = False,
    with_tensors: Iterable[Path] = (),
    replace_tensors: bool = False,
    dequantize: bool = False,
    lora: Adapters = (),
) -> ConvertResult:
    """Writes a checkpoint in another format, in bounded memory. What the target cannot hold is listed in `losses`.

    `lora` is the path of an adapter to merge, a list of paths or of (path, strength), or a dict from path to strength.
    """
    options = _writing_options(locals())
    others = [with_tensors] if isinstance(with_tensors, str | bytes | os.PathLike) else with_tensors
    options |= {"with_tensors": [path_text(other) for other in others], "replace_tensors": replace_tensors}
    options |= adapter_options(lora)
    return _core.convert(path_text(source), path_text(target), options)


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
    variant: str | None = None,
    unset: Patterns = (),
    set_config: Mapping[str, object] | None = None,
    like: Path | None = None,
    keep_training_state: bool = False,
    replace_companions: bool = False,
    dequantize: bool = False,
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
    options |= _loading(**pick("weights_file", "moved_base", "limits", "variant", "dequantize"))
    options |= save_options(**pick("compress", "store_as", "keep_precision", "base", "overwrite", "sync", "threads"))
    options |= pick("rounding", "shard_size", "strict", "check", "dry_run", "keep_training_state", "replace_companions")
    options["overwrite"] |= given["replace_companions"]
    options |= {"unset": strings(given["unset"]), "like": path_text(given["like"])}
    options["set_config"] = [(key, json.dumps(value)) for key, value in (given["set_config"] or {}).items()]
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
    variant: str | None = None,
    max_rel_l2: float | None = None,
    dequantize: bool = False,
) -> DiffResult:
    """Compares two checkpoints: bit for bit, or with a tolerance by value and across dtypes."""
    options = selection(select, include, exclude, rename) | _loading(
        weights_file, moved_base, limits, variant, dequantize
    )
    options |= {"atol": atol, "rtol": rtol, "match": match, "allow": kinds(allow), "metadata": metadata}
    return _core.diff(path_text(a), path_text(b), options | {"threads": threads, "max_rel_l2": max_rel_l2})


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
    variant: str | None = None,
    dequantize: bool = False,
) -> VerifyResult:
    """Checks the structure and every checksum. What is wrong with the file is returned, not raised."""
    options = selection(select, include, exclude, rename) | _loading(
        weights_file, moved_base, limits, variant, dequantize
    )
    options |= {"finite": finite, "against": path_text(against), "allow": kinds(allow), "threads": threads}
    return _core.verify(path_text(path), options)


def log(
    run: Path,
    *,
    select: str | None = None,
    include: Patterns = (),
    exclude: Patterns = (),
    rename: Mapping[str, str] | None = None,
    limits: Limits = None,
    threads: int = 0,
    variant: str | None = None,
    dequantize: bool = False,
) -> LogResult:
    """Compares each checkpoint in a folder with the one before. What is wrong with one is returned, not raised."""
    options = selection(select, include, exclude, rename) | _loading(None, None, limits, variant, dequantize)
    return _core.log(path_text(run), options | {"threads": threads})


def prune(
    run: Path,
    *,
    keep_last: int | None = None,
    keep_every: int | None = None,
    keep_best: int | None = None,
    metric: str | None = None,
    mode: Literal["min", "max"] = "min",
    dry_run: bool = False,
    limits: Limits = None,
    threads: int = 0,
) -> PruneResult:
    """Deletes the checkpoints of a folder that no rule keeps, after making those that need them stand alone."""
    options = retention(keep_last, keep_every, keep_best, metric, mode) | load_options(None, None, limits)
    return _core.prune(path_text(run), options | {"dry_run": dry_run, "threads": threads})
