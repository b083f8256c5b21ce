"""NumPy arrays and DLPack objects to the library's tensors, and arrays from them."""

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from . import _core, _names
from ._errors import unsupported

# ml_dtypes gives each of these a byte, and files pack them from the lowest bit.
_PACKED = {
    "i4": ("int4", 4), "u4": ("uint4", 4), "i2": ("int2", 2), "u2": ("uint2", 2), "f4_e2m1": ("float4_e2m1fn", 4),
}  # fmt: skip
_DLPACK_CPU = 1
_DLPACK_HOST_DEVICES = (_DLPACK_CPU, 3, 11)  # Also memory that CUDA or ROCm has pinned.

DTYPES: dict[str, Any] = {
    ours: np.dtype(getattr(ml_dtypes, name, name))
    for ours, name in (_names.DTYPES | {ours: name for ours, (name, _) in _PACKED.items()}).items()
}
DTYPE_NAMES = {dtype: ours for ours, dtype in DTYPES.items()}


def _borrow(dtype: str, shape: Sequence[int], strides: Sequence[int], address: int, owner: object) -> _core.Tensor:
    width = DTYPES[dtype].itemsize
    reaches = [max(size - 1, 0) * stride * width for size, stride in zip(shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    return _core.borrowed_tensor(dtype, shape, strides, before, address - before, sum(map(abs, reaches)) + width, owner)


def _from_packed(array: Any, dtype: str) -> _core.Tensor:
    bits = np.unpackbits(array.flatten().view(np.uint8)[:, None], axis=1, count=_PACKED[dtype][1], bitorder="little")
    packed = np.packbits(bits, bitorder="little")
    return _core.borrowed_tensor(dtype, array.shape, (), 0, packed.ctypes.data, packed.size, packed)


def _from_strings(array: Any) -> _core.Tensor:
    items = array.ravel().tolist()
    wanted = bytes if array.dtype.kind in "SO" else str
    if not all(type(item) is wanted for item in items):
        raise TypeError("an array of objects can hold only bytes")
    encoded = items if wanted is bytes else [item.encode("utf-8", "surrogatepass") for item in items]
    tensor = _core.string_tensor(array.shape, encoded)
    if array.dtype.kind != "O":
        tensor.set_role(*(_names.NUMPY_BYTES if wanted is bytes else _names.NUMPY_ARRAY))
    return tensor


def from_array(array: Any) -> _core.Tensor:
    """Borrows the array's memory. Raises TypeError for what cannot be stored."""
    if array.dtype.kind in "SUTO":
        return _from_strings(array)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    dtype = DTYPE_NAMES.get(array.dtype)
    if dtype is None:
        raise TypeError(f"no checkpoint has the dtype {array.dtype}")
    if dtype in _PACKED:
        tensor = _from_packed(array, dtype)
    else:
        if any(stride % array.itemsize for stride in array.strides):
            array = array.copy()
        strides = [stride // array.itemsize for stride in array.strides]
        tensor = _borrow(dtype, array.shape, strides, array.ctypes.data, array)
    tensor.set_role(*_names.NUMPY_ARRAY)
    return tensor


def is_on_host(value: Any) -> bool:
    return not hasattr(value, "__dlpack_device__") or value.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES


def from_dlpack(value: Any) -> _core.Tensor:
    if not is_on_host(value):
        capsule = value.__dlpack__(max_version=(1, 0), dl_device=(_DLPACK_CPU, 0), copy=True)
    else:
        try:
            capsule = value.__dlpack__(max_version=(1, 0))
        except TypeError:
            capsule = value.__dlpack__()
    dtype, shape, strides, address, device, owner = _core.describe_dlpack(capsule)
    if device not in _DLPACK_HOST_DEVICES or dtype not in _names.DTYPES:
        raise TypeError(f"DLPack gives it as {dtype} on a device of type {device}")
    tensor = _borrow(dtype, shape, strides, address, owner)
    tensor.set_role(*_names.NUMPY_ARRAY)
    return tensor


def parts_of(tensor: _core.Tensor) -> list[_core.Tensor]:
    """The dense tensors that must be in memory for build()."""
    if tensor.quantization:
        raise unsupported(tensor.name, "NumPy has no quantized arrays (use framework='torch')")
    if tensor.dtype == "string":
        return []
    if _names.QUANTIZED.get(tensor.dtype, tensor.dtype) not in DTYPES:
        raise unsupported(tensor.name, f"NumPy has no {tensor.dtype} dtype")
    return [tensor.plain() if tensor.sparse or tensor.conjugate or tensor.negate else tensor]


def view(part: _core.Tensor, block: Any, offset: int) -> Any:
    dtype = DTYPES[_names.QUANTIZED.get(part.dtype, part.dtype)]
    if block is None:
        return np.empty(part.shape, dtype)
    if part.dtype not in _PACKED:
        return np.ndarray(part.shape, dtype, block, offset, [stride * dtype.itemsize for stride in part.strides])
    width = _PACKED[part.dtype][1]
    bits = np.unpackbits(block[offset:], count=math.prod(part.shape) * width, bitorder="little")
    return np.packbits(bits.reshape(-1, width), axis=1, bitorder="little").view(dtype).reshape(part.shape)


def _decoded(item: bytes) -> str:
    try:
        return item.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return item.decode("utf-8", "surrogateescape")


def build_strings(tensor: _core.Tensor, is_from_numpy: bool) -> Any:
    items = tensor.strings()
    if tensor.role == _names.NUMPY_BYTES:
        return np.array(items, dtype=bytes).reshape(tensor.shape)
    if is_from_numpy or tensor.role == _names.NUMPY_ARRAY:
        texts = [_decoded(item) for item in items]
        # A string of fixed width drops the null characters at its end.
        return np.array(texts, dtype=object if any(text.endswith("\0") for text in texts) else str).reshape(
            tensor.shape
        )
    return np.array(items, dtype=object).reshape(tensor.shape)
