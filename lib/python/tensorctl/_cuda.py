"""torch's tensors on NVIDIA GPUs, whose memory the library reads and writes by itself."""

from collections.abc import Sequence
from typing import Any

import torch

from . import _core, _torch
from ._options import Staging

_WIDEST_ELEMENT = 16


def is_on_gpu(tensor: Any) -> bool:
    # ROCm's devices are called "cuda" too.
    return bool(tensor.is_cuda) and torch.version.hip is None


def queue_of(device: Any) -> tuple[int, int]:
    return device.index, torch.cuda.current_stream(device).cuda_stream


def has_gaps(tensors: Sequence[Any]) -> bool:
    begin, end = _torch.byte_range(tensors[0])
    return len(tensors) == 1 and 0 < tensors[0].nbytes < end - begin


def _viewed_bytes(tensors: Sequence[Any]) -> tuple[Any, int]:
    """What tensors of one storage view of it, as a tensor of bytes, and where that starts."""
    ranges = [_torch.byte_range(tensor) for tensor in tensors if tensor.numel()] or [(0, 0)]
    begin = min(begin for begin, _ in ranges) // _WIDEST_ELEMENT * _WIDEST_ELEMENT
    whole = torch.empty(0, dtype=torch.uint8, device=tensors[0].device).set_(tensors[0].untyped_storage())
    return whole[begin : max(end for _, end in ranges)], begin


def _clones(blocks: list[Any]) -> list[Any] | None:
    try:
        return [block.clone() for block in blocks]
    except torch.cuda.OutOfMemoryError:
        return None


def borrow(storages: list[list[Any]], staging: Staging | None) -> list[list[_core.Tensor]]:
    """Takes the tensors of each storage of one GPU. With `staging` they are copied, and else read when needed."""
    sources = [[each[0].detach().contiguous()] if staging and has_gaps(each) else each for each in storages]
    viewed = [_viewed_bytes(each) for each in sources]
    blocks = [block for block, _ in viewed]
    clones = _clones(blocks) if staging == "device" else None
    queue = queue_of(storages[0][0].device)
    if staging and clones is None:
        memories = _core.download(queue, [(block.data_ptr(), block.numel()) for block in blocks])
    else:
        _core.synchronize(queue)
        memories = [_core.device_bytes(queue[0], block.data_ptr(), block.numel(), block) for block in clones or blocks]
    return [
        [
            _torch.with_role(_torch.view_on_bytes(source, memory, start), original)
            for source, original in zip(of_sources, of_originals, strict=True)
        ]
        for of_sources, of_originals, memory, (_, start) in zip(sources, storages, memories, viewed, strict=True)
    ]
