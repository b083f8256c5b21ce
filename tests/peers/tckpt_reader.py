"""A .tckpt reader that follows docs/format.md and checkpoint.proto, and uses nothing of the library."""

import functools
import math
import re
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import xxhash
import zstandard
from google.protobuf import descriptor_pb2, message_factory

ROOT = Path(__file__).resolve().parents[2]
MAGIC = b"\x89TCKPT"


class RefusedError(Exception):
    pass


def require(condition, problem):
    if not condition:
        raise RefusedError(problem)


@functools.cache
def manifest_class():
    command = ["protoc", "--proto_path=proto", "--descriptor_set_out=/dev/stdout", "tensorctl/v1/checkpoint.proto"]
    schema = subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(schema).file)[
        "tensorctl.v1.Manifest"
    ]


def dtype_names():
    values = manifest_class().DESCRIPTOR.file.enum_types_by_name["DType"].values
    return {value.number: value.name.removeprefix("DTYPE_").lower() for value in values if value.number}


@functools.cache
def block_sizes():
    rows = re.findall(r"^\| (\d+) \| (`.*) \|$", (ROOT / "docs/format.md").read_text(), re.MULTILINE)
    return {name: (int(count), int(size)) for count, row in rows for name, size in re.findall(r"`(\w+)` (\d+)", row)}


def bits_of(dtype):
    if dtype in block_sizes():
        count, size = block_sizes()[dtype]
        return 8 * size / count
    return 8 if dtype == "bool" else int(re.search(r"\d+", dtype)[0])


def numpy_type(dtype):
    """Opaque bytes where no arithmetic is needed."""
    if re.fullmatch(r"[fiuc]\d+", dtype):
        return np.dtype(f"<{dtype[0]}{bits_of(dtype) // 8}")
    return np.dtype(ml_dtypes.bfloat16 if dtype == "bf16" else f"V{bits_of(dtype) // 8}")


def unframe(stored, size):
    plain = stored if len(stored) == size else zstandard.decompress(stored, size)
    require(len(plain) == size, "a plane does not fit its chunk")
    return np.frombuffer(plain, np.uint8)


def magnitude_planes(stored, count):
    quarter = count // 4
    rest, symbols, rare = unframe(stored[0], 3 * quarter), unframe(stored[1], count), np.frombuffer(stored[2], "<u2")
    x = sum((rest[part * quarter : (part + 1) * quarter] >> 5 & 3) << 2 * part for part in range(3))
    magnitude = rare[0] + symbols.astype(np.uint16)
    magnitude[symbols == 255] = rare[1:]
    m = np.concatenate([rest & 0x9F, x & 0x1F | (x & 0x20) << 2]) | (magnitude & 3) << 5
    return [m.astype(np.uint8), (magnitude >> 2).astype(np.uint8)]


def decode(chunk, stored, size):
    if chunk.codec == chunk_codec("RAW"):
        return stored
    ends = np.cumsum(chunk.plane_sizes)
    parts = [stored[end - length : end] for end, length in zip(ends, chunk.plane_sizes, strict=True)]
    if chunk.codec == chunk_codec("MAGNITUDE_PLANES"):
        count = size // (len(parts) - 1)
        planes = [unframe(part, count) for part in parts[:-3]] + magnitude_planes(parts[-3:], count)
    else:
        require(chunk.codec in (chunk_codec("PLANES"), chunk_codec("EXPONENT_PLANES")), f"codec {chunk.codec}")
        planes = [unframe(part, size // len(parts)) for part in parts]
    if chunk.codec != chunk_codec("PLANES"):
        m, e = planes[-2:]
        planes[-2:] = [e << 7 | m & 0x7F, m & 0x80 | e >> 1]
    return np.stack(planes, axis=1).tobytes()


def chunk_codec(name):
    return manifest_class().DESCRIPTOR.file.enum_types_by_name["Codec"].values_by_name["CODEC_" + name].number


def apply_delta(delta, index, values, reference):
    if delta.kind == delta.KIND_SLICES:
        result = bytearray(reference)
        for offset, size in struct.iter_unpack("<II", index):
            result[offset : offset + size], values = values[:size], values[size:]
        return bytes(result)
    require(delta.kind in (delta.KIND_SPARSE, delta.KIND_DENSE), f"delta kind {delta.kind}")
    elements = np.frombuffer(reference, f"<u{delta.width}").copy()
    z = np.frombuffer(values, elements.dtype)
    changed = slice(None)
    if delta.kind == delta.KIND_SPARSE:
        changed = (np.cumsum(index.astype(np.int64) + (index != 255)) - 1)[index != 255]
    elements[changed] += (z >> 1) ^ -(z & 1)
    return elements.tobytes()


class Checkpoint:
    def __init__(self, path):
        self.data = data = Path(path).read_bytes()
        require(data[:9] == b"\x0a\x06" + MAGIC + b"\x15", "header")
        require(data[-32:-30] == b"\x32\x1e" and data[-6:] == MAGIC, "trailer")
        (version,) = struct.unpack("<I", data[9:13])
        offset, size, checksum = struct.unpack("<QQQ", data[-30:-6])
        require(offset + size == len(data) - 32, "trailer")
        require(xxhash.xxh3_64_intdigest(data[offset:-32], seed=version) == checksum, "manifest checksum")
        require(version == 1, f"version {version}")
        self.manifest = manifest = manifest_class().FromString(data[offset:-32])
        require(set(manifest.required_features) <= {"base"}, f"features {manifest.required_features}")
        self.tensors = {tensor.name: tensor for tensor in manifest.tensors}
        require(len(self.tensors) == len(manifest.tensors), "duplicate name")
        self.base = Checkpoint(Path(path).parent / manifest.base.decode()) if manifest.base else None
        self.streams = [self.read_stream(stream) for stream in manifest.streams]

    def reference(self, stream):
        result = bytearray(stream.size)
        for part in stream.base_ranges:
            tensor = self.base.tensors[part.tensor]
            values = self.base.values(tensor)
            values = values.transpose(part.axes) if part.axes else values
            if part.dtype:
                dtype = dtype_names()[part.dtype]
                values = (values.astype("<f4") if dtype == "bf16" else values).astype(numpy_type(dtype))
            result[part.stream_offset : part.stream_offset + part.size] = values.tobytes()[: part.size]
        return bytes(result)

    def read_stream(self, stream):
        reference = self.reference(stream)
        starts = range(0, stream.size, stream.chunk_size)
        return b"".join(
            self.read_chunk(chunk, reference[start : start + stream.chunk_size])
            for chunk, start in zip(stream.chunks, starts, strict=True)
        )

    def read_chunk(self, chunk, reference):
        delta, is_delta = chunk.delta, chunk.HasField("delta")
        if is_delta:
            require(xxhash.xxh3_64_intdigest(reference) == delta.base_checksum, "base checksum")
            if delta.kind == delta.KIND_SAME:
                return reference
        size = delta.values_size if is_delta else len(reference)
        stored = self.data[chunk.file_offset :][: delta.stored_index_size + (sum(chunk.plane_sizes) or size)]
        require(xxhash.xxh3_64_intdigest(stored) == chunk.checksum, "chunk checksum")
        values = decode(chunk, stored[delta.stored_index_size :], size)
        if not is_delta:
            return values
        return apply_delta(delta, unframe(stored[: delta.stored_index_size], delta.index_size), values, reference)

    def storage(self, number):
        record = self.manifest.storages[number]
        data = self.streams[record.stream][record.stream_offset :][: record.size]
        if not record.stored_dtype:
            return data
        narrow, wide = (numpy_type(dtype_names()[dtype]) for dtype in (record.stored_dtype, record.dtype))
        return np.frombuffer(data, narrow).astype(wide).tobytes()

    def values(self, tensor):
        """Dense, with the flags applied. Packed, block and string tensors come as their bytes."""
        require(tensor.dtype in dtype_names(), f"dtype {tensor.dtype}")
        dtype, shape = dtype_names()[tensor.dtype], tuple(tensor.shape)
        data = self.storage(tensor.storage) if tensor.HasField("storage") else b""
        if dtype == "string":
            return np.frombuffer(data, np.uint8)
        if dtype in block_sizes() or bits_of(dtype) < 8:
            return np.frombuffer(data, np.uint8, math.ceil(math.prod(shape) * bits_of(dtype) / 8), tensor.byte_offset)
        element = numpy_type(dtype)
        if tensor.HasField("sparse"):
            values = self.dense(tensor.sparse, np.zeros(shape, element))
        else:
            strides = [stride * element.itemsize for stride in tensor.strides] or None
            try:
                values = np.ndarray(shape, element, data, tensor.byte_offset, strides)
            except (TypeError, ValueError) as error:
                raise RefusedError("a view lies outside its storage") from error
        values = values.conj() if tensor.conjugate else values
        return -values if tensor.negate else values

    def dense(self, sparse, result):
        values, indices = self.values(sparse.values), self.values(sparse.indices)
        if sparse.layout == sparse.LAYOUT_COO:
            np.add.at(result, tuple(indices), values)
            return result
        starts = self.values(sparse.starts)
        has_blocks = sparse.layout in (sparse.LAYOUT_BSR, sparse.LAYOUT_BSC)
        height, width = values.shape[indices.ndim :][:2] if has_blocks else (1, 1)
        for *batch, line in np.ndindex(*starts.shape[:-1], starts.shape[-1] - 1):
            for place in range(starts[(*batch, line)], starts[(*batch, line + 1)]):
                other = indices[(*batch, place)]
                row, column = (
                    (line, other) if sparse.layout in (sparse.LAYOUT_CSR, sparse.LAYOUT_BSR) else (other, line)
                )
                box = slice(row * height, (row + 1) * height), slice(column * width, (column + 1) * width)
                result[(*batch, *box)] += values[(*batch, place)]
        return result


def read_tree(values):
    """Maps come as lists of pairs, since any value can be a key."""
    rest = iter(values)

    def take():
        value = next(rest)
        kind = value.WhichOneof("kind")
        content = getattr(value, kind) if kind else None
        if kind in ("list_size", "tuple_size"):
            return (list if kind == "list_size" else tuple)(take() for _ in range(content))
        if kind == "map_size":
            return [(take(), take()) for _ in range(content)]
        if kind == "object":
            return content.class_name, [take() for _ in range(content.argument_count + content.has_state)]
        return int(content) if kind == "big_integer" else content

    tree = take() if values else None
    require(next(rest, None) is None, "more than one tree")
    return tree
