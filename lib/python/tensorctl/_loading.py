"""load() and open()."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from . import _core, _names
from ._decoder import Decoder, is_kind, split_attached, tensor_names
from ._errors import InvalidArgumentError, UnreadDataWarning, unsupported
from ._options import Limits, Path, dtype_name, load_options, path_text
from ._reading import Framework, check_arguments, find_device, read_tensors, readable, sliced, with_float_dtype
from ._results import PartInfo, Unread

# Reading the rest of a zip record this small, to check its one checksum, takes no time that anyone would notice.
_LARGEST_CONFIRMED_BYTES = 4 << 20
# torch.save and np.save empty a file first, so saving over a mapped one would destroy the tensors being saved.
_MAPPED_BY_DEFAULT = (".tckpt", ".safetensors", ".gguf")
_MOST_UNREAD_SHOWN = 3


def _unread_parts(checkpoint: _core.Checkpoint) -> list[Unread]:
    return [Unread(file, detail, size or None) for file, detail, size in checkpoint.unread()]


def warn_of_unread(checkpoint: _core.Checkpoint) -> None:
    if parts := _unread_parts(checkpoint):
        shown = "; ".join(f"{part.file!r}: {part.detail}" for part in parts[:_MOST_UNREAD_SHOWN])
        rest = f"; and {len(parts) - _MOST_UNREAD_SHOWN} more" if len(parts) > _MOST_UNREAD_SHOWN else ""
        warnings.warn(f"some data was not read, and is left out: {shown}{rest}", UnreadDataWarning, stacklevel=3)


def path_of_part(path: Path, part: str | None) -> str:
    return f"{path_text(path).rstrip('/')}/{part}" if part else path_text(path)


def _saved_framework(checkpoint: _core.Checkpoint) -> Framework:
    """What save() noted in a safetensors file."""
    settings: Any = checkpoint.settings() if checkpoint.format == "safetensors" else None
    return "numpy" if is_kind(settings, "map") and (_names.FRAMEWORK_KEY, "numpy") in settings[2] else None


def load(
    path: Path,
    framework: Framework = None,
    *,
    verify: bool = True,
    mmap: bool | None = None,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
    threads: int = 0,
    part: str | None = None,
    variant: str | None = None,
    dequantize: bool = False,
    device: object = None,
    dtype: object = None,
) -> Any:
    """Returns the object that was saved, or a dict of tensors for a format that holds no object.

    `framework` is "torch" or "numpy"; by default each tensor comes back as it was saved. With `mmap`, the default
    for .tckpt, .safetensors and .gguf, raw tensors are not copied until they are written to. The file may then be
    replaced or removed, but not rewritten in place. Data in the file that is not read gives an UnreadDataWarning.
    In a model folder, `part` names another part than the main one, and `variant` a label such as "fp16".
    With `dequantize`, plain weights take the place of quantized codes and their scales.
    With `device`, such as "cuda", tensors go straight there. With `dtype`, floats are cast on the way.
    """
    check_arguments(framework, threads)
    device = find_device(device, framework)
    if mmap is None:
        mmap = device is None and path_of_part(path, part).endswith(_MAPPED_BY_DEFAULT)
    options = load_options(weights_file, moved_base, limits) | {"variant": variant or "", "dequantize": dequantize}
    checkpoint = _core.open(path_of_part(path, part), verify, mmap, options)
    warn_of_unread(checkpoint)
    framework = framework or _saved_framework(checkpoint)
    tensors = with_float_dtype(checkpoint.tensors(), dtype_name(dtype))
    values = read_tensors(checkpoint, tensors, framework, threads, is_last_use=True, device=device)
    by_name = {tensor.name: value for tensor, value in zip(tensors, values, strict=True)}
    tree, _ = split_attached(checkpoint.tree())
    placed = set(tensor_names(tree))
    if checkpoint.format == "npy" and len(values) == 1 and not placed:
        return values[0]

    holds_object = tree is not None and checkpoint.format in ("tckpt", "tcset", "pytorch", "npy")
    if not placed and (by_name or not holds_object):
        return by_name
    loose = {name: value for name, value in by_name.items() if name not in placed}
    if loose and not is_kind(tree, "map"):
        return by_name
    result = Decoder(by_name, checkpoint.attributes(), torch_types=framework != "numpy").value(tree)
    for name, value in loose.items():
        if result.setdefault(name, value) is not value:
            raise unsupported(name, "a key of the metadata has the same name (use tensorctl.open)")
    return result


class Checkpoint(Mapping[str, Any]):
    """The tensors of a file by their names. Each lookup reads one, and gives memory of its own."""

    def __init__(
        self, opened: _core.Checkpoint, framework: Framework, threads: int, device: Any = None, dtype: str | None = None
    ) -> None:
        self._opened: _core.Checkpoint | None = opened
        self._tensors = {tensor.name: tensor for tensor in with_float_dtype(opened.tensors(), dtype)}
        self._device = device
        self._framework = framework or _saved_framework(opened)
        self._threads = threads

    @property
    def format(self) -> str:
        return self._open().format

    @property
    def metadata(self) -> Any:
        """What was saved as `metadata=`, or else the file's tree without its tensors."""
        settings = self._open().settings()
        found = Decoder(torch_types=self._framework != "numpy").settings(split_attached(settings)[1] or settings)
        if _saved_framework(self._open()):
            del found[_names.FRAMEWORK_KEY]
        return found

    @property
    def unread(self) -> list[Unread]:
        """The data in the file that is neither among the tensors nor in the metadata."""
        return _unread_parts(self._open())

    @property
    def parts(self) -> list[PartInfo]:
        """All that lies below a model folder. Each that has a format opens with `part=`."""
        return self._open().describe().parts

    def get_slice(self, name: str) -> "LazyTensor":
        """Reads nothing until the result is indexed."""
        return LazyTensor(self, name)

    def close(self) -> None:
        """Tensors that were read stay valid."""
        self._opened = None
        self._tensors = {}

    def __getitem__(self, name: str) -> Any:
        return self._read(self._find(name))

    def __contains__(self, name: object) -> bool:
        self._open()
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        self._open()
        return iter(self._tensors)

    def __len__(self) -> int:
        self._open()
        return len(self._tensors)

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tensorctl.Checkpoint: {f'{self.format}, {len(self)} tensors' if self._opened else 'closed'}>"

    def _open(self) -> _core.Checkpoint:
        if self._opened is None:
            raise InvalidArgumentError("the checkpoint is closed")
        return self._opened

    def _find(self, name: str) -> _core.Tensor:
        self._open()
        return self._tensors[name]

    def _read(self, tensor: _core.Tensor, confirms_reads: bool = True) -> Any:
        return read_tensors(
            self._open(), [tensor], self._framework, self._threads, confirms_reads=confirms_reads, device=self._device
        )[0]


class LazyTensor:
    """A tensor that is still in its file. Indexing it as in NumPy reads only the chunks under those elements."""

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        tensor = checkpoint._find(name)
        self._checkpoint = checkpoint
        self.name = name
        self.dtype = tensor.dtype
        self.shape = tuple(tensor.shape)

    def __getitem__(self, index: Any) -> Any:
        whole = readable(self._checkpoint._find(self.name))
        if whole.item_bytes == 0 or whole.quantization:
            return self._checkpoint[self.name][index]
        part = sliced(whole.plain() if whole.sparse else whole, index)
        count = math.prod(self.shape)
        is_worth_confirming = count * whole.item_bytes <= _LARGEST_CONFIRMED_BYTES or math.prod(part.shape) == count
        part = part.plain()
        part.set_role(*(whole.role if whole.role == _names.NUMPY_ARRAY else ("", "")))
        return self._checkpoint._read(part, is_worth_confirming)

    def __repr__(self) -> str:
        return f"<tensorctl.LazyTensor {self.name!r}: {self.dtype} {list(self.shape)}>"


def open(
    path: Path,
    framework: Framework = None,
    *,
    verify: bool = True,
    mmap: bool = True,
    weights_file: Path | None = None,
    moved_base: Path | None = None,
    limits: Limits = None,
    threads: int = 0,
    part: str | None = None,
    variant: str | None = None,
    dequantize: bool = False,
    device: object = None,
    dtype: object = None,
) -> Checkpoint:
    """Opens a checkpoint in any format, and reads only its index. The arguments are those of load()."""
    check_arguments(framework, threads)
    options = load_options(weights_file, moved_base, limits) | {"variant": variant or "", "dequantize": dequantize}
    device = find_device(device, framework)
    opened = _core.open(path_of_part(path, part), verify, mmap and device is None, options)
    warn_of_unread(opened)
    return Checkpoint(opened, framework, threads, device, dtype_name(dtype))
