"""A real GPU where torch sees one, and else CPU tensors behind the stand-in driver."""

import contextlib
import ctypes
import weakref
from unittest import mock

import torch
from helpers import BIN
from tensorctl import _cuda, _devices, _torch

HAS_GPU = torch.cuda.is_available()
STREAM = 7


class RealGpu:
    device = "cuda"

    def put(self, tensor):
        return tensor.cuda()

    def holds(self, tensor):
        return tensor.is_cuda

    def fill_later(self, tensor, byte):
        torch.cuda._sleep(400_000_000)
        tensor.view(torch.uint8).fill_(byte)

    @contextlib.contextmanager
    def in_use(self):
        with torch.cuda.stream(torch.cuda.Stream()):
            yield self
        torch.cuda.synchronize()


class StandIn:
    device = "cuda"

    def __init__(self):
        self.driver = ctypes.CDLL(str(BIN.parent / "stand-in/libcuda.so.1"))
        self.driver.stand_in_count.restype = ctypes.c_uint64
        self._storages = weakref.WeakSet()

    def put(self, tensor):
        copy = tensor.clone()
        self._storages.add(copy.untyped_storage())
        return copy

    def holds(self, tensor):
        return tensor.layout == torch.strided and tensor.untyped_storage() in self._storages

    def fill_later(self, tensor, byte):
        pointer = ctypes.c_void_p
        self.driver.stand_in_queue_fill(
            pointer(STREAM), pointer(tensor.data_ptr()), byte, ctypes.c_size_t(tensor.nbytes)
        )

    def count(self, name):
        return self.driver.stand_in_count(name.encode())

    def fail(self, name, calls_before=0, status=1):
        self.driver.stand_in_fail(name.encode(), ctypes.c_uint64(calls_before), status)

    @contextlib.contextmanager
    def in_use(self):
        fill = _devices.fill

        def fill_as_device(pairs, threads):
            self._storages.update(destination.tensor.untyped_storage() for _, destination in pairs)
            fill(pairs, threads)

        with (
            mock.patch.multiple(_cuda, is_on_gpu=self.holds, queue_of=lambda _: (0, STREAM)),
            mock.patch.multiple(_torch, is_on_host=lambda tensor: not self.holds(tensor)),
            mock.patch.multiple(_devices, resolve_device=lambda _: torch.device("cpu"), fill=fill_as_device),
        ):
            yield self
