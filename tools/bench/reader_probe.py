"""Measures one use of the embedded reader or its peer from inside a fresh process, and prints the figure."""

import ctypes
import sys
import time
from pathlib import Path

from harness import BIN

LIBRARY = ctypes.CDLL(str(BIN.parent / "lib/libtensorctl_c.so"))


class MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in ("arena", "a", "b", "c", "mapped", "d", "e", "in_use", "f", "g")]


def allocated_bytes() -> int:
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    info = mallinfo()
    return int(info.in_use + info.mapped)


def open_and_get(path: str, names: list[str]) -> None:
    reader, tensor = ctypes.c_void_p(), ctypes.c_void_p()
    error = ctypes.create_string_buffer(1024)
    if LIBRARY.tensorctl_open(path.encode(), None, ctypes.byref(reader), error) or any(
        LIBRARY.tensorctl_get(reader, name.encode(), None, ctypes.byref(tensor), error) for name in names
    ):
        raise SystemExit(error.value.decode())


def get_seconds(path: str, *names: str) -> float:
    start = time.perf_counter()
    open_and_get(path, list(names))
    return time.perf_counter() - start


def get_allocation(path: str, *names: str) -> float:
    before = allocated_bytes()
    open_and_get(path, list(names))
    return allocated_bytes() - before


class Slice(ctypes.Structure):
    _fields_ = [("axis", ctypes.c_int32), ("begin", ctypes.c_uint64), ("end", ctypes.c_uint64)]


class ReadOptions(ctypes.Structure):
    _fields_ = [
        ("struct_size", ctypes.c_size_t),
        ("dtype_and_rows", ctypes.c_uint64 * 3),
        ("slices", ctypes.POINTER(Slice)),
        ("slice_count", ctypes.c_uint32),
    ]


def quarter_seconds(path: str, axis: str) -> float:
    """Opens the file, and reads the second quarter of the square f32 matrix "w" into memory that is already there."""
    side = 8192
    quarter = Slice(int(axis), side // 4, side // 2)
    options = ReadOptions(ctypes.sizeof(ReadOptions), slices=ctypes.pointer(quarter), slice_count=1)
    reader, error = ctypes.c_void_p(), ctypes.create_string_buffer(1024)
    values = (ctypes.c_float * (side * side // 4))()
    byte_size = ctypes.c_size_t(ctypes.sizeof(values))
    ctypes.memset(values, 1, byte_size.value)
    start = time.perf_counter()
    if LIBRARY.tensorctl_open(path.encode(), None, ctypes.byref(reader), error) or LIBRARY.tensorctl_read_into(
        reader, b"w", ctypes.byref(options), values, byte_size, error
    ):
        raise SystemExit(error.value.decode())
    seconds = time.perf_counter() - start
    if values[-1] != (quarter.end if quarter.axis == 1 else side) - 1:
        raise SystemExit("the slice has the wrong values")
    return seconds


def read_seconds(path: str) -> float:
    buffer = bytearray(2**20)
    start = time.perf_counter()
    with Path(path).open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    return time.perf_counter() - start


def safe_open_seconds(path: str) -> float:
    import numpy  # noqa: F401  (so that safe_open does not import it while it is timed)
    from safetensors import safe_open

    start = time.perf_counter()
    with safe_open(path, "numpy"):
        return time.perf_counter() - start


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
