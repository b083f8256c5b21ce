"""load_into(): a checkpoint's values into tensors that exist already."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _core
from ._destinations import Destination, fill, named_tensors
from ._errors import InvalidArgumentError, NotFoundError
from ._loading import path_of_part, warn_of_unread
from ._options import Limits, Path, load_options, path_text
from ._reading import WIDE_FLOATS, check_arguments, readable, sliced

Slices = Mapping[str, object] | Callable[[str, tuple[int, ...]], object] | None
_MOST_NAMES_SHOWN = 5


@dataclass(frozen=True)
class LoadIntoResult:
    """`missing` are the targets that were left as they were, and `unused` the tensors of the file that went nowhere."""

    missing: list[str]
    unused: list[str]


def _local_part(target: Any) -> tuple[Any, tuple[slice, ...] | None]:
    """Of a DTensor, this rank's tensor and its box in the whole."""
    if not hasattr(target, "device_mesh"):
        return target, None
    if any(type(placement).__name__ not in ("Shard", "Replicate") for placement in target.placements):
        raise InvalidArgumentError(f"a DTensor with the placements {target.placements} needs dcp.load()")
    (chunk,) = target.__create_chunk_list__()
    box = tuple(slice(start, start + size) for start, size in zip(chunk.offsets, chunk.sizes, strict=True))
    return target.detach().to_local(), box


def _cut(source: _core.Tensor, index: object) -> _core.Tensor:
    if source.item_bytes == 0:
        raise InvalidArgumentError(f"tensor {source.name!r}: {source.dtype} values cannot be sliced")
    return sliced(source.plain() if source.sparse else source, index)


def _misfit(source: _core.Tensor, shape: Sequence[int]) -> InvalidArgumentError:
    is_part = len(shape) == len(source.shape) and all(a <= b for a, b in zip(shape, source.shape, strict=True))
    advice = " (slices= reads a part of it)" if is_part else ""
    return InvalidArgumentError(
        f"tensor {source.name!r}: the file's {source.shape} does not fit the target's {list(shape)}{advice}"
    )


def _fitted(source: _core.Tensor, destination: Destination, cast: bool) -> _core.Tensor:
    if source.quantization:
        raise InvalidArgumentError(f"tensor {source.name!r}: it is quantized (dequantize=True gives its values)")
    if tuple(source.shape) != destination.shape:
        raise _misfit(source, destination.shape)
    if source.dtype == destination.dtype:
        return source
    can_cast = source.dtype in WIDE_FLOATS and destination.dtype in WIDE_FLOATS
    if not (cast and can_cast):
        advice = " (cast=True converts it)" if can_cast else ""
        raise InvalidArgumentError(f"tensor {source.name!r}: it is {source.dtype}, not {destination.dtype}{advice}")
    return _core.cast_all([source], destination.dtype)[0]


def _fail_for_missing(path: Path, missing: list[str], prefix: str, names: list[str], found_any: bool) -> None:
    shown = ", ".join(repr(prefix + name) for name in missing[:_MOST_NAMES_SHOWN])
    rest = f" and {len(missing) - _MOST_NAMES_SHOWN} more" if len(missing) > _MOST_NAMES_SHOWN else ""
    below = [name.removesuffix(f".{missing[0]}") for name in names if name.endswith(f".{missing[0]}")]
    if found_any:
        advice = "with strict=False, some may be missing"
    elif missing[0] in names:
        advice = "leave out select="
    else:
        advice = f"select={below[0]!r} looks below that key" if below else "none of the names matches"
    raise NotFoundError(f"{path_text(path)}: it lacks {shown}{rest} ({advice})")


def load_into(
    state: object,
    path: Path,
    *,
    select: str | None = None,
    slices: Slices = None,
    cast: bool = False,
    strict: bool = True,
    verify: bool = True,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
    threads: int = 0,
    part: str | None = None,
    variant: str | None = None,
    dequantize: bool = False,
) -> LoadIntoResult:
    """Fills the tensors of a module or a state dict, on any device, without a second copy of the model.

    `select` is the key under which the file has them, such as "model". `slices` gives an index into the file's tensor,
    by name or as a function of the name and the whole shape, and then only that part is read. A DTensor reads its own
    shard. With `cast`, floats take the dtype of their target. Names, shapes and dtypes are checked before anything
    changes, but after an error in reading, the tensors hold a mix. The other arguments are those of load().
    """
    check_arguments(None, threads)
    options = load_options(weights_file, moved_base, limits) | {"variant": variant or "", "dequantize": dequantize}
    checkpoint = _core.open(path_of_part(path, part), verify, False, options)
    warn_of_unread(checkpoint)
    prefix = f"{select}." if select else ""
    stored = {each.name.removeprefix(prefix): each for each in checkpoint.tensors() if each.name.startswith(prefix)}
    targets = named_tensors(state)
    if isinstance(slices, Mapping) and (unknown := [name for name in slices if name not in targets]):
        raise InvalidArgumentError(f"slices names {unknown[0]!r}, which is not among the tensors to read into")

    pairs: dict[object, tuple[_core.Tensor, Destination]] = {}
    absent: dict[str, object] = {}
    for name, target in targets.items():
        local, box = _local_part(target)
        destination = Destination.of(name, local)
        identity = destination.identity if 0 not in destination.shape else id(target)
        if name not in stored:
            absent[name] = identity
            continue
        source = readable(stored[name])
        index = slices(name, tuple(source.shape)) if callable(slices) else (slices or {}).get(name)
        source = source if index is None else _cut(source, index)
        if box is not None and source.shape != list(target.shape):
            raise _misfit(source, target.shape)
        # Of tied targets the last wins, as it does in load_state_dict().
        pairs[identity] = _fitted(source if box is None else _cut(source, box), destination, cast), destination
    # Some formats keep only one name of a tied weight.
    missing = [name for name, identity in absent.items() if identity not in pairs]
    unused = [name for name in stored if name not in targets]
    if missing and (strict or not pairs):
        _fail_for_missing(path, missing, prefix, [each.name for each in checkpoint.tensors()], bool(pairs))
    fill(list(pairs.values()), threads)
    return LoadIntoResult(missing, unused)
