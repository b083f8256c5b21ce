"""Writes what save() was given: in the format that the file's name asks for if that can hold it, or else as .tckpt."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterable
from typing import Any

from . import _core, _names
from ._decoder import is_kind, split_attached
from ._errors import Error, LossyError, UnsupportedError
from ._results import SaveResult

# Besides a PyTorch file, which holds a whole object, and a .npy file, which holds one array.
_FORMATS_OF_DICTS = ("safetensors", "npz", "gguf", "onnx")
_FORMATS_WITH_STRINGS = ("npz", "npy")
# A remedy names an argument of convert(), which save() does not have.
_ADVICE_FOR_CONVERT = re.compile(r" \([^()]*[a-z]=[^()]*\)$")


def write_native(
    path: str, options: dict[str, Any], tree: Any, attributes: Any, batches: Iterable[list[_core.Tensor]]
) -> SaveResult:
    with contextlib.closing(_core.Writer(path, options)) as writer:
        writer.set_tree(tree, attributes)
        write_batches(writer, batches)
        return writer.commit()


def write_batches(writer: _core.Writer, batches: Iterable[list[_core.Tensor]]) -> None:
    for batch in batches:
        writer.write(batch)
        # Before the next storage is copied from its device.
        batch.clear()


def _require_plain_options(file_format: str, options: dict[str, Any]) -> None:
    for name, is_given in (
        ("compress", options["compress"] != "none"),
        ("store_as", options["store_as"]),
        ("base", options["base"]),
    ):
        if is_given:
            raise UnsupportedError(f"{name} needs .tckpt, and does not work with {file_format}")


def _require_shape_fits(file_format: str, tree: Any) -> None:
    """load() must be able to make the same object of what the format holds."""
    own, attached = split_attached(tree)
    if file_format == "pytorch":
        return
    if file_format == "npy":
        if not is_kind(own, "tensor"):
            raise UnsupportedError("npy holds one array and nothing else")
    elif file_format not in _FORMATS_OF_DICTS:
        raise UnsupportedError(f"only tensorctl.convert writes {file_format}")
    elif not is_kind(own, "map") or not all(type(key) is str and is_kind(item, "tensor") for key, item in own[2]):
        raise UnsupportedError(f"{file_format} holds only a flat dict from text to tensors")
    if attached and file_format in ("npy", "npz"):
        raise UnsupportedError(f"{file_format} holds no metadata")
    for (_, _, key), item in attached[2] if attached else ():
        if type(item) not in (str, bool, int, float) or key == _names.FRAMEWORK_KEY:
            raise UnsupportedError(f"{file_format} cannot hold the metadata {key!r}")


def _flat_metadata(file_format: str, tree: Any, tensors: list[_core.Tensor]) -> Any:
    """The metadata of a format that holds only values by their names. Raises if a tensor would load as another kind."""
    arrays = 0
    for tensor in tensors:
        is_array = tensor.role in (_names.NUMPY_ARRAY, _names.NUMPY_BYTES)
        if tensor.sparse:
            raise UnsupportedError(f"{tensor.name!r} is sparse, and would load from {file_format} as a dense tensor")
        if tensor.dtype == "string" and not (is_array and file_format in _FORMATS_WITH_STRINGS):
            raise UnsupportedError(f"{file_format} cannot hold the strings of {tensor.name!r} as they are")
        arrays += is_array
    if arrays != len(tensors) and file_format != "safetensors":
        raise UnsupportedError(f"torch tensors would load from {file_format} as NumPy arrays")
    if 0 < arrays < len(tensors):
        raise UnsupportedError(f"{file_format} cannot tell NumPy arrays from torch tensors")
    if overlap := _core.find_overlap(tensors):
        raise LossyError(f"{overlap[0]!r} and {overlap[1]!r} share memory, which {file_format} cannot hold")

    _, attached = split_attached(tree)
    entries = [(key, item) for (_, _, key), item in attached[2]] if attached else []
    if arrays and file_format == "safetensors":
        entries.append((_names.FRAMEWORK_KEY, "numpy"))
    return ("map", "", entries) if entries else None


class Target:
    """One save. `why_tckpt` is set once it is known that the file cannot be in the format of its name."""

    def __init__(self, path: str, options: dict[str, Any], tree: Any, attributes: Any) -> None:
        self.path = path
        self.why_tckpt: str | None = None
        self._options = options
        self._tree = tree
        self._attributes = attributes
        # convert() would write into a folder, where save() reports an error.
        named = _core.format_of_name(path)
        self._format = named if named not in ("", "tckpt") and not os.path.isdir(path) else None
        self._batches: Iterable[list[_core.Tensor]] = ()
        self._export: _core.Export | None = None
        self._warnings: list[str] = []

    def take(self, batches: Iterable[list[_core.Tensor]]) -> None:
        """Chooses the format. Only .tckpt is written a batch at a time."""
        self._batches = batches
        if self._format is None:
            return
        try:
            _require_plain_options(self._format, self._options)
            _require_shape_fits(self._format, self._tree)
            tensors = [tensor for batch in batches for tensor in batch]
            self._batches = [tensors]
            if self._format == "pytorch":
                self._export = _core.Export(self._format, tensors, self._tree, self._attributes, False)
            else:
                metadata = _flat_metadata(self._format, self._tree, tensors)
                self._export = _core.Export(self._format, tensors, metadata, None, True)
        except (UnsupportedError, LossyError) as error:
            self._fall_back(error)

    def write(self) -> SaveResult:
        export, batches = self._export, self._batches
        self._export, self._batches = None, ()
        if export is not None and self._format is not None:
            try:
                tensors, file_bytes, rewritten, warnings = export.write(self.path, self._options)
            except (UnsupportedError, LossyError) as error:
                # Some limits, such as the size of a header, show only while writing.
                self._fall_back(error)
            else:
                self._warnings += warnings
                return SaveResult(tensors, file_bytes, None, {}, None, None, rewritten, warnings, self._format)
        result = write_native(self.path, self._options, self._tree, self._attributes, batches)
        self._warnings += result.warnings
        return dataclasses.replace(result, why_tckpt=self.why_tckpt) if self.why_tckpt else result

    def take_warnings(self) -> list[str]:
        warnings, self._warnings = self._warnings, []
        return warnings

    def _fall_back(self, error: Error) -> None:
        self.why_tckpt = _ADVICE_FOR_CONVERT.sub("", str(error))
        self._warnings.append(
            f"{self.path} is written as .tckpt despite its name, so only tensorctl reads it: {self.why_tckpt} "
            "(tensorctl.convert writes other formats, and lists what is lost)"
        )
