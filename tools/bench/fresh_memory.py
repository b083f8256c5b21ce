"""What the system charges for new memory, which a load that cannot map its file must pay too."""

import mmap

import torch


def touch(byte_size: int) -> mmap.mmap:
    pages = mmap.mmap(-1, byte_size, flags=mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_HUGEPAGE)
    torch.frombuffer(pages, dtype=torch.uint8)[:: mmap.PAGESIZE].fill_(1)
    return pages
