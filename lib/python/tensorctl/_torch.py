"""torch tensors to the library's tensors, and back. Imported only where torch is in use."""

from collections.abc import Hashable, Sequence
from typing import Any

import torch

from . import _core, _names
from ._errors import CorruptError, unsupported

_SPELLINGS = _names.DTYPES | {"f4_e2m1": "float4_e2m1fn_x2", "qint8": "qint8", "quint8": "quint8", "qint32": "qint32"}
DTYPES = {ours: getattr(torch, name) for ours, name in _SPELLINGS.items() if hasattr(torch, name)}
DTYPE_NAMES = {dtype: ours for ours, dtype in DTYPES.items()}
# In the order of the library's SparseLayout.
_LAYOUTS = (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc)


def check_storable(tensor: Any) -> None:
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        advice = (
            " (use tensorctl.distributed, a manager with distributed=True, or full_tensor())"
            if hasattr(tensor, "device_mesh")
            else ""
        )
        raise TypeError(f"a {type(tensor).__name__} is not a plain tensor{advice}")
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        raise TypeError("a meta or uninitialized tensor has no values")
    if tensor.is_nested or tensor.layout not in (torch.strided, *_LAYOUTS):
        raise TypeError("only strided and sparse tensors can be stored")
    if tensor.dtype not in DTYPE_NAMES:
        raise TypeError(f"no checkpoint has the dtype {tensor.dtype}")


def is_on_host(tensor: Any) -> bool:
    return bool(tensor.is_cpu)


def is_plain_view(tensor: Any) -> bool:
    # The tensors of these devices have no memory of their own to look at.
    return tensor.layout == torch.strided and not tensor.is_quantized and tensor.device.type not in ("xla", "lazy")


def storage_key(tensor: Any) -> Hashable:
    """Equal for tensors of a device that must be copied together to stay tied."""
    return (tensor.device, tensor.untyped_storage().data_ptr()) if is_plain_view(tensor) else id(tensor)


def byte_range(tensor: Any) -> tuple[int, int]:
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.storage_offset() * tensor.itemsize, (tensor.storage_offset() + reach + 1) * tensor.itemsize


def _geometry(tensor: Any, storage_start: int, byte_size: int) -> tuple[str, list[int], Sequence[int], int]:
    """The dtype, shape, strides and offset, on memory with the bytes of its storage from `storage_start` on."""
    dtype, shape, strides = DTYPE_NAMES[tensor.dtype], list(tensor.shape), tensor.stride()
    if dtype == "f4_e2m1":
        if not shape or not tensor.is_contiguous():
            raise TypeError("a float4 tensor must be contiguous, with at least one dimension")
        shape[-1] *= 2
        strides = ()
    begin, end = byte_range(tensor) if tensor.numel() else (storage_start, storage_start)
    if end - storage_start > byte_size:
        raise TypeError("its storage has been freed or shrunk")
    return dtype, shape, strides, begin - storage_start


def _view_on(tensor: Any, storage: Any, storage_start: int) -> _core.Tensor:
    geometry = _geometry(tensor, storage_start, storage.nbytes())
    result = _core.borrowed_tensor(*geometry, storage.data_ptr(), storage.nbytes(), storage)
    result.conjugate, result.negate = tensor.is_conj(), tensor.is_neg()
    return result


def view_on_bytes(tensor: Any, memory: _core.Tensor, storage_start: int) -> _core.Tensor:
    """`memory` has the bytes of the tensor's storage from `storage_start` on."""
    result = memory.view_as(*_geometry(tensor, storage_start, memory.shape[0]))
    result.conjugate, result.negate = tensor.is_conj(), tensor.is_neg()
    return result


def _from_sparse(tensor: Any) -> _core.Tensor:
    if tensor.layout == torch.sparse_coo:
        parts, coalesced = (tensor._values(), tensor._indices(), None), tensor.is_coalesced()
    elif tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        parts, coalesced = (tensor.values(), tensor.col_indices(), tensor.crow_indices()), False
    else:
        parts, coalesced = (tensor.values(), tensor.row_indices(), tensor.ccol_indices()), False
    values, indices, starts = parts
    layout = _LAYOUTS.index(tensor.layout)
    starts = None if starts is None else _from_values(starts)
    return _core.sparse_tensor(layout, tensor.shape, _from_values(values), _from_values(indices), starts, coalesced)


def _from_values(tensor: Any) -> _core.Tensor:
    if tensor.layout != torch.strided:
        return _from_sparse(tensor.detach())
    result = _view_on(tensor, tensor.untyped_storage(), 0)
    if tensor.is_quantized and tensor.qscheme() == torch.per_tensor_affine:
        result.set_quantization([tensor.q_scale()], [float(tensor.q_zero_point())], -1, False)
    elif tensor.is_quantized:
        are_floats = tensor.qscheme() == torch.per_channel_affine_float_qparams
        if tensor.qscheme() != torch.per_channel_affine and not are_floats:
            raise TypeError(f"the quantization scheme {tensor.qscheme()} cannot be stored")
        scales, zero_points = tensor.q_per_channel_scales(), tensor.q_per_channel_zero_points()
        result.set_quantization(scales.tolist(), zero_points.double().tolist(), tensor.q_per_channel_axis(), are_floats)
    return result


def with_role(result: _core.Tensor, tensor: Any) -> _core.Tensor:
    if isinstance(tensor, torch.nn.Parameter):
        result.set_role(*(_names.PARAMETER if tensor.requires_grad else _names.FROZEN_PARAMETER))
    elif tensor.requires_grad:
        result.set_role(*_names.REQUIRES_GRAD)
    return result


def from_host(tensor: Any) -> _core.Tensor:
    """Borrows the tensor's memory."""
    return with_role(_from_values(tensor), tensor)


def _copy_to_host(tensor: Any) -> Any:
    return tensor.detach().to("cpu", copy=True)


def from_device(tensors: Sequence[Any]) -> list[_core.Tensor]:
    """Copies tensors that have one storage_key() to the host, in one piece."""
    ranges = [byte_range(tensor) for tensor in tensors if is_plain_view(tensor) and tensor.numel()]
    first = tensors[0]
    has_gaps = len(tensors) == len(ranges) == 1 and first.nbytes < ranges[0][1] - ranges[0][0]
    if not ranges or has_gaps:
        copies = {key: _copy_to_host(tensor) for key, tensor in {id(tensor): tensor for tensor in tensors}.items()}
        return [with_role(_from_values(copies[id(tensor)]), tensor) for tensor in tensors]
    begin, end = min(begin for begin, _ in ranges), max(end for _, end in ranges)
    whole = torch.empty(0, dtype=torch.uint8, device=first.device).set_(first.untyped_storage())
    storage = _copy_to_host(whole[begin:end]).untyped_storage()
    return [with_role(_view_on(tensor, storage, begin), tensor) for tensor in tensors]


def can_hold(tensor: _core.Tensor) -> bool:
    if tensor.dtype == "f4_e2m1" and (not tensor.shape or tensor.shape[-1] % 2):
        return False
    return _names.QUANTIZED.get(tensor.dtype, tensor.dtype) in DTYPES and (
        not tensor.quantization or (tensor.dtype in _names.QUANTIZED and tensor.dtype in DTYPES)
    )


def _viewable(tensor: _core.Tensor) -> _core.Tensor:
    fits = min(tensor.strides, default=0) >= 0 and tensor.byte_offset % max(tensor.item_bytes, 1) == 0
    return tensor if fits and not tensor.sparse else tensor.plain()


def parts_of(tensor: _core.Tensor) -> list[_core.Tensor]:
    """The dense tensors that must be in memory for build()."""
    if not can_hold(tensor):
        raise unsupported(tensor.name, f"torch cannot hold this {tensor.dtype} tensor (use framework='numpy')")
    sparse = tensor.sparse
    if sparse and not (tensor.conjugate or tensor.negate or tensor.quantization):
        return [_viewable(part) for part in sparse[1:4] if isinstance(part, _core.Tensor)]
    return [_viewable(tensor)]


def storage_of(block: Any) -> Any:
    return torch.from_numpy(block).untyped_storage()


def view(part: _core.Tensor, storage: Any, offset: int, device: Any = "cpu") -> Any:
    dtype = DTYPES[_names.QUANTIZED.get(part.dtype, part.dtype)]
    shape, strides = part.shape, [part.strides]
    if part.dtype == "f4_e2m1":
        shape, strides = [*shape[:-1], shape[-1] // 2], []
    if storage is None:
        return torch.empty(shape, dtype=dtype, device=device)
    tensor = torch.empty(0, dtype=dtype, device=device).set_(storage, offset // dtype.itemsize, shape, *strides)
    tensor = tensor.conj() if part.conjugate else tensor
    return torch._neg_view(tensor) if part.negate else tensor


def _stays_inside(tensor: _core.Tensor, layout: int, values: Any, indices: Any, starts: Any) -> bool:
    """Torch's own check also wants the indices of each line sorted, though it makes, saves and uses others."""
    batch = indices.dim() - 1
    axis = int(_LAYOUTS[layout] in (torch.sparse_csr, torch.sparse_bsr))
    is_blocked = _LAYOUTS[layout] in (torch.sparse_bsr, torch.sparse_bsc)
    lines = tensor.shape[batch + axis] // (values.shape[batch + 1 + axis] if is_blocked else 1)
    conditions = (starts[..., 0] == 0, starts[..., -1] == indices.shape[-1], starts >= 0, starts.diff() >= 0)
    return all(condition.all() for condition in (*conditions, indices >= 0, indices < lines))


def _build_sparse(tensor: _core.Tensor, layout: int, coalesced: bool, parts: list[Any]) -> Any:
    values, indices, *starts = parts
    # An index out of range would make torch write outside the tensor later.
    where: dict[str, Any] = {"size": tensor.shape, "device": "cpu"}
    try:
        if not starts:
            return torch.sparse_coo_tensor(
                indices.long(), values, is_coalesced=coalesced, check_invariants=True, **where
            )
        if starts[0].dtype != indices.dtype:
            starts, indices = [starts[0].long()], indices.long()
        is_safe = indices.dtype in (torch.int32, torch.int64) and _stays_inside(
            tensor, layout, values, indices, starts[0]
        )
        return torch.sparse_compressed_tensor(
            starts[0].contiguous(),
            indices.contiguous(),
            values,
            layout=_LAYOUTS[layout],
            check_invariants=not is_safe,
            **where,
        )
    except RuntimeError as error:
        raise CorruptError(f"tensor {tensor.name!r}: {error}") from None


def _build_quantized(
    integers: Any, scales: list[float], zero_points: list[float], axis: int | None, are_floats: bool
) -> Any:
    is_whole = all(zero.is_integer() for zero in zero_points)
    if axis is None and is_whole:
        return torch._make_per_tensor_quantized_tensor(integers, scales[0], int(zero_points[0]))
    if axis is None:
        return None
    # torch picks one of its two per-channel schemes by the dtype of the zero points.
    scale_type, zero_type = (torch.float64, torch.int64) if is_whole and not are_floats else (torch.float32,) * 2
    return torch._make_per_channel_quantized_tensor(
        integers,
        torch.tensor(scales, dtype=scale_type, device="cpu"),
        torch.tensor(zero_points, dtype=torch.float64, device="cpu").to(zero_type),
        axis,
    )


def build(tensor: _core.Tensor, parts: list[Any]) -> Any:
    result = parts[0]
    if len(parts) > 1 and (sparse := tensor.sparse):
        result = _build_sparse(tensor, sparse[0], sparse[4], parts)
    elif quantization := tensor.quantization:
        result = _build_quantized(result, *quantization, tensor.has_float_zero_points)
        if result is None:
            raise unsupported(tensor.name, "its zero point is not an integer")
    role, can_learn = tensor.role, result.is_floating_point() or result.is_complex()
    if role in (_names.PARAMETER, _names.FROZEN_PARAMETER):
        return torch.nn.Parameter(result, requires_grad=role == _names.PARAMETER and can_learn)
    return result.detach().requires_grad_() if role == _names.REQUIRES_GRAD and can_learn else result
